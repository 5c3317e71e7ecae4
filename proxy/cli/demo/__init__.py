"""`toolweave demo`: the real proxy, between small stand-alone counterparts."""
