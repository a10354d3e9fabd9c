package all

import _ "github.com/mqdrill/mqdrill/specs/jt808" // JT/T 808
