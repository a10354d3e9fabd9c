package interop

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/reports/reportstest"
)

// browser is one tab of a headless Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) context.Context {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not installed")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.NoSandbox, chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return ctx
}

func (b browser) run(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, actions...); err != nil {
		b.t.Fatal(err)
	}
}

func ask[T any](b browser, action chromedp.Action[T]) T {
	b.t.Helper()
	answer, err := chromedp.Run(b.ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return answer
}

func (b browser) evaluate(statement string) {
	b.t.Helper()
	ask(b, chromedp.Evaluate[bool](statement+"; true"))
}

func (b browser) open(save func(dir string) error, file string, width int64) {
	b.t.Helper()
	dir := b.t.TempDir()
	if err := save(dir); err != nil {
		b.t.Fatal(err)
	}
	b.run(chromedp.EmulateViewport(width, 900), chromedp.Navigate("file://"+filepath.Join(dir, file)))
}

// want evaluates an expression, in which $$(selector) lists what is not hidden, once the page has settled.
func (b browser) want(expression, want string) {
	b.t.Helper()
	var got string
	script := `(() => { const $$ = s => [...document.querySelectorAll(s)].filter(e => !e.closest("[hidden]")); return String(` + expression + `) })()`
	for range 20 {
		if got = ask(b, chromedp.Evaluate[string](script)); got == want {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
	b.t.Errorf("%s is %q, want %q", expression, got, want)
}

// look checks that nothing sticks out sideways, and keeps a picture in $MQDRILL_SCREENSHOTS if that is set.
func (b browser) look(name string) {
	b.t.Helper()
	b.want(`document.documentElement.scrollWidth <= innerWidth`, "true")
	if dir := os.Getenv("MQDRILL_SCREENSHOTS"); dir != "" {
		b.evaluate(`document.querySelectorAll(".list, .card").forEach(e => e.style.contentVisibility = "visible")`)
		picture := ask(b, chromedp.FullScreenshot(100))
		if err := os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o600); err != nil {
			b.t.Fatal(err)
		}
	}
}

func TestHTML(t *testing.T) {
	ctx := newBrowser(t)
	page := func(name string, test func(b browser)) {
		t.Run(name, func(t *testing.T) { test(browser{t, ctx}) })
	}
	page("run", func(b browser) {
		b.open(reportstest.Run(20).Save, reports.HTMLFile, 1200)
		b.want(`result.textContent`, "nonconformant")
		b.want(`$$("#attention .event[data-kind=fault]").length`, "2")
		b.want(`$$(".event.breaks b")[0].textContent`, "breaks MQTT-3.1.1-1")
		b.want(`$$(".track.fail").length + "/" + $$(".track").length`, "1/3")
		b.want(`performance.getEntriesByType("resource").length`, "0")
		b.look("run")

		b.run(chromedp.Click(chromedp.CSS(`.chips .skip`)))
		b.want(`$$(".item").map(e => e.id)`, "mqtt311/qos2/case-2,mqtt311:MQTT-3.1.1-3")
		b.run(chromedp.SendKeys(chromedp.CSS(`[name=words]`), "no such words"))
		b.want(`$$("#nothing, .item").map(e => e.id)`, "nothing")

		b.evaluate(`document.querySelector('a[href$="case-7"]').click()`)
		b.want(`$$("#specs .card[open] .step").length`, "17")
	})
	page("narrow", func(b browser) {
		b.open(reportstest.Run(5).Save, reports.HTMLFile, 360)
		b.look("narrow")
	})
	page("capture", func(b browser) {
		b.open(reportstest.Check().Save, reports.HTMLFile, 900)
		b.want(`$$("#attention time small").map(e => e.textContent)`, "frame 12,frame 13")
		b.look("capture")
	})
	page("hostile", func(b browser) {
		r := reportstest.Poisoned()
		for file, save := range map[string]func(string) error{reports.HTMLFile: r.Save, reports.ComparisonHTMLFile: reports.Compare(reportstest.Run(1), r).Save} {
			b.open(save, file, 360)
			b.evaluate(`document.querySelectorAll("details").forEach(d => d.open = true)`)
			b.want(`$$("img, .diagram:empty, a[href^=javascript], a[href^=http]").length + " " + document.title.includes("<img")`, "0 true")
			b.look("hostile-" + strings.TrimSuffix(file, ".html"))
		}
	})
	page("large", func(b browser) {
		b.open(reportstest.Run(2000).Save, reports.HTMLFile, 1200)
		b.want(`$$(".diagram:not(:empty)").length`, "25") // only what is unfolded is drawn
		b.run(chromedp.SendKeys(chromedp.CSS(`[name=words]`), "case-1999"))
		b.want(`$$(".item").length`, "2")
		loaded := ask(b, chromedp.Evaluate[float64](`performance.getEntriesByType("navigation")[0].loadEventEnd`))
		b.t.Logf("2,000 specs load in %.0f ms", loaded)
	})
	page("comparison", func(b browser) {
		next := reportstest.Run(8)
		next.Product.Version, next.Requirements[5].Verdict = "2.2", reports.Fail
		reportstest.Break(&next.Specs[5], reports.Must)
		for name, width := range map[string]int64{"comparison": 1200, "comparison-narrow": 360} {
			b.open(reports.Compare(reportstest.Run(8), next).Save, reports.ComparisonHTMLFile, width)
			b.want(`result.textContent`, "1 regression")
			b.look(name)
		}
		b.run(chromedp.Click(chromedp.CSS(`.chips .differs`)))
		b.want(`$$("tr.item code").map(e => e.textContent)`, "MQTT-3.1.1-6")
	})
}
