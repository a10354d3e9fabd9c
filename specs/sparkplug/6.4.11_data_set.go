package sparkplug

import (
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

var _ = describe("6.4.11 DataSet", func() {
	monitoredBirths("datasets/columns", "counts, names and types a data set's columns", "data set",
		rules.ColumnCount, rules.ColumnPairs, rules.ColumnsTyped, rules.ColumnTypeWidth, rules.ColumnTypeKnown)
	monitoredBirths("datasets/cells", "fills a data set with plain values", "data set with rows", rules.CellScalar)
})
