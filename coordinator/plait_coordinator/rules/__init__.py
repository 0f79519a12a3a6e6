"""What commands and reports do to a work. No I/O: the clock and the hosts are given."""
