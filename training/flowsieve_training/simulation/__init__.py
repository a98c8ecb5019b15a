"""Invented networks: ordinary traffic, faults and attacks, as exporters would report them."""
