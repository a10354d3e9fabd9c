// Package all puts every built-in suite in the protocol table.
package all
