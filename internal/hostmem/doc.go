// Package hostmem measures memory as the host sees it, which no guest can misreport.
package hostmem
