"""A room on a call: tracks on a steady clock, and RTP to carry them."""
