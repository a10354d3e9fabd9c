package interop

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/mqdrill/mqdrill/internal/reports/forms"
	"github.com/mqdrill/mqdrill/internal/reports/reportstest"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/reports"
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

// show opens a report's page.
func (b browser) show(r *results.Report, width int64) {
	b.t.Helper()
	b.open(func(dir string) error { return forms.Save(r, dir) }, "report.html", width)
}

// compare opens the page of a comparison.
func (b browser) compare(releases bool, width int64, all ...*results.Report) {
	b.t.Helper()
	b.open(func(dir string) error {
		_, err := forms.Terminal{}.Compare(io.Discard, reportstest.Compared(dir, releases, all...))
		return err
	}, "comparison.html", width)
}

func (b browser) search(words string) {
	b.t.Helper()
	b.run(chromedp.SendKeys(chromedp.CSS(`[name=words]`), words))
}

func (b browser) click(selector string) {
	b.t.Helper()
	b.evaluate(`document.querySelector(` + strconv.Quote(selector) + `).click()`)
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
	for range 50 {
		got, _ = chromedp.Run(b.ctx, chromedp.Evaluate[string](script)) // it fails while another page is loading
		if got == want {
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
		picture := ask(b, chromedp.FullScreenshot(100))
		if err := os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o600); err != nil {
			b.t.Fatal(err)
		}
	}
}

// leastContrast finds the lowest contrast of any badge or chip, as WCAG defines it, by painting each over its ancestors.
const leastContrast = `Math.min(...$$(".verdict, mark, .chips label, .result b, .event.breaks, .event[data-kind=fault]").map(e => {
	const canvas = document.createElement("canvas").getContext("2d");
	const paint = colour => {
		canvas.fillStyle = colour;
		canvas.fillRect(0, 0, 1, 1);
		const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(v => v / 255).map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
		return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
	};
	const behind = e => e ? (behind(e.parentElement), paint(getComputedStyle(e).backgroundColor)) : 0;
	const ratio = behind(e) / paint(getComputedStyle(e).color);
	return Math.max(ratio, 1 / ratio);
}))`

func TestHTML(t *testing.T) {
	ctx := newBrowser(t)
	page := func(name string, test func(b browser)) {
		t.Run(name, func(t *testing.T) { test(browser{t, ctx}) })
	}
	page("causes come first", func(b browser) {
		r := reportstest.Run(41)
		r.Specs[40].Failures[0].Impact = reports.Loss
		r.Conclude()
		b.show(r, 1200)
		b.want(`result.textContent`, "nonconformant")
		b.want(`$$("h2")[0].parentElement.id + " " + $$("#causes .impact")[0].textContent + " " + $$("details[open]").length`, "causes loss 0")
		b.want(`performance.getEntriesByType("resource").length`, "0")
		b.click(`#cause-1 summary`)
		b.want(`$$(".event.breaks b")[0].textContent + " " + $$("#cause-1 .event[data-kind=fault]").length`, "breaks MQTT-3.5.1-1 1")
		b.want(`$$("#cause-1 a.standard")[0].hostname`, "docs.oasis-open.org")
		b.look("run")
		b.search("lost")
		b.want(`$$(".item").map(e => e.id)`, "cause-1,mqtt311/qos2/case-40")
	})
	page("filter", func(b browser) {
		b.show(reportstest.Run(20), 1200)
		b.run(chromedp.Click(chromedp.CSS(`.chips .skip`)))
		b.want(`$$(".item").map(e => e.id) + " " + matches.textContent`, "mqtt311/qos2/case-2,mqtt311:MQTT-3.1.1-3 2 matches")
		b.run(chromedp.Reload())
		b.want(`$$(".chips :checked").map(e => e.value) + " " + $$(".item").length`, "skip 2")
		b.search("no such words")
		b.want(`$$("#nothing, .item").map(e => e.id)`, "nothing")
		b.click(`a[href$="case-7"]`)
		b.want(`$$("#specs .card[open] .step").length`, "17")
	})
	page("a number is found whole", func(b browser) {
		b.show(reportstest.Run(20), 1200)
		b.search("MQTT-3.2.1-1")
		b.want(`$$(".item").map(e => e.id)`, "mqtt311/qos2/case-10,mqtt311:MQTT-3.2.1-1")
	})
	page("back", func(b browser) {
		b.show(reportstest.Run(200), 1200)
		b.search("corruption")
		b.evaluate(`document.getElementById("cause-9").open = true; scrollTo(0, 400)`)
		b.click(`#cause-9 .links a`)
		b.want(`scrollY > 800 && $$(":target")[0].open`, "true")
		b.evaluate(`history.back()`)
		b.want(`scrollY + " " + $$("[name=words]")[0].value + " " + $$(".cause[open]")[0].id`, "400 corruption cause-9")
	})
	page("a stray percent sign", func(b browser) {
		b.show(reportstest.Run(5), 1200)
		b.evaluate(`window.errors = 0; addEventListener("error", () => errors++); location.hash = "%"`)
		b.evaluate(`location.hash = "mqtt311/qos2/case-4"`)
		b.want(`errors + " " + $$(":target")[0].open`, "0 true")
	})
	page("a requirement has all its specs", func(b browser) {
		r := reportstest.Run(10)
		for i := 4; i < 10; i++ {
			r.Specs[i].Requirements = r.Specs[0].Requirements
		}
		b.show(r, 1200)
		b.want(`$$("[id$='3.1.1-1'] :is(summary, li .verdict)").map(e => e.textContent)`, "7 specs,fail,pass,pass,pass,pass,pass,pass")
		b.want(`$$("[id$='3.1.1-5'] em")[0].textContent`, "Judged by the monitor, which watches all traffic.")
	})
	page("tools", func(b browser) {
		b.show(reportstest.Run(5), 1200)
		b.run(chromedp.Click(chromedp.CSS(`#unfold`)))
		b.want(`$$("details:not([open])").length`, "0")
		b.want(`$$(".track.fail").length + "/" + $$(".track").length`, "1/3")
		b.want(`$$(".plot .axis small, .plot .legend span").map(e => e.textContent).join("|")`, "0 s|5 s|10 s|allowed|measured, within it|measured, outside it")
		b.look("unfolded")
		b.run(chromedp.Click(chromedp.CSS(`#cause-1 .copy`)))
		b.want(`getSelection() + " " + ($$("#cause-1 .copy")[0].textContent !== "Copy")`, "mqdrill run mqtt://127.0.0.1:1883 --only mqtt311/qos2/case-0 true")
		b.search("\t") // after a key, the browser shows the focus
		b.want(`$$("summary, a, button, .event[tabindex]").filter(e => (e.focus(), getComputedStyle(e).outlineStyle === "none")).length`, "0")
		b.run(chromedp.Click(chromedp.CSS(`#fold`)))
		b.want(`$$("details[open]").length`, "0")
	})
	page("contrast", func(b browser) {
		b.show(reportstest.Run(5), 1200)
		b.want(leastContrast+` >= 4.5`, "true")
		b.evaluate(`[...document.styleSheets[0].cssRules].find(rule => rule.conditionText?.includes("dark")).media.mediaText = "all"`)
		b.want(leastContrast+` >= 4.5`, "true")
		b.look("dark")
	})
	page("narrow", func(b browser) {
		b.show(reportstest.Run(5), 360)
		b.click(`#unfold`)
		b.look("narrow")
	})
	page("capture", func(b browser) {
		b.show(reportstest.Check(), 900)
		b.want(`$$("#causes time small").map(e => e.textContent)`, "frame 12,frame 13")
		b.look("capture")
	})
	page("hostile", func(b browser) {
		harmless := func(name string) {
			b.click(`#unfold`)
			b.evaluate(`dispatchEvent(new Event("beforeprint"))`)
			b.want(`$$("img, .diagram:empty, a[href^=javascript], a[href^=http]:not(.standard)").length + " " + document.title.includes("<img")`, "0 true")
			b.look(name)
		}
		b.show(reportstest.Poisoned(), 360)
		harmless("hostile-report")
		b.compare(true, 360, reportstest.Run(1), reportstest.Poisoned())
		harmless("hostile-comparison")
	})
	page("large", func(b browser) {
		b.show(reportstest.Run(2000), 1200)
		b.want(`$$(".diagram:not(:empty)").length`, "0") // only what is unfolded is drawn
		b.search("case-1999")
		b.want(`$$(".item").length`, "2")
		loaded := ask(b, chromedp.Evaluate[float64](`performance.getEntriesByType("navigation")[0].loadEventEnd`))
		b.t.Logf("2,000 specs load in %.0f ms", loaded)
	})

	next := reportstest.Run(60)
	next.Product.Version, next.Requirements[5].Verdict, next.Requirements[6].Verdict = "2.2", reports.Fail, reports.Untested
	reportstest.Break(&next.Specs[5], reports.Must)
	page("comparison", func(b browser) {
		for name, width := range map[string]int64{"comparison": 1200, "comparison-narrow": 360} {
			b.compare(true, width, reportstest.Run(60), next)
			b.want(`result.textContent + " " + $$(".source").map(e => e.textContent.split(" ")[0])`, "1 regression a.json,b.json")
			b.look(name)
		}
		b.click(`#changes a.new`)
		b.want(`$$("h1")[0].textContent + ": " + $$(".card[open]:target .seen")[0].textContent.trim()`, `Example Broker 2.2: the subscriber received "once" twice`)
	})
	page("matrix", func(b browser) {
		b.compare(false, 1200, reportstest.Run(60), next)
		b.evaluate(`scrollTo(0, 2000)`)
		b.want(`document.elementFromPoint(600, $$("#filter")[0].getBoundingClientRect().bottom + 10).closest("thead") !== null`, "true")
		b.click(`.chips .differs`)
		b.want(`$$("tr.item code").map(e => e.textContent)`, "MQTT-3.1.1-6")
		b.click(`tr.item:not([hidden]) td:last-child a`)
		b.want(`$$(":target")[0].id + " " + $$(":target .verdict")[0].textContent`, "mqtt311:MQTT-3.1.1-6 fail")
		b.evaluate(`history.back()`)
		b.want(`$$("tr.item").length`, "1")
	})
}
