"""Addresses and networks as integers, against the standard library."""

from ipaddress import ip_network

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowsieve.context import addresses as reading
from flowsieve.context.addresses import parse_addresses, read_addresses
from flowsieve.context.networks import Ranges, home_ranges, kind_of
from flowsieve.errors import FlowsieveError

NOT_ADDRESSES = ["", "host", "1.2.3", "1.2.3.4.5", "1.2.3.256", "1..2.3", "01.2.3.4", "1.2.3.", "é"]


def plainly(address):
    return str(getattr(address, "ipv4_mapped", None) or address)


@pytest.fixture(scope="module", autouse=True)
def compiled():
    reading._ipv4.compile()


@given(st.lists(st.ip_addresses().filter(int) | st.sampled_from(NOT_ADDRESSES), min_size=2))
def test_a_column_gives_its_addresses_back(values):
    expected = [None if isinstance(each, str) else plainly(each) for each in values]
    column = pa.array(list(map(str, values)))
    assert read_addresses(column).texts() == expected
    assert read_addresses(column[1:]).texts() == expected[1:]


@pytest.mark.parametrize("spellings", [("10.0.0.1", "::ffff:10.0.0.1"), ("FD00:0::A", "fd00::a")])
def test_spellings_of_one_address_are_one_host(spellings):
    one, other, none = read_addresses(pa.array([*spellings, None])).key
    assert one == other != none == 0


@given(st.ip_addresses(), st.integers(1, 32))
def test_a_network_holds_its_ends_and_not_its_neighbours(address, shorter):
    network = ip_network((address, address.max_prefixlen - shorter + 1), strict=False)
    first, last, kind = int(network[0]), int(network[-1]), type(address)
    numbers = [n for n in (first - 1, first, last, last + 1) if 0 < n < 2**address.max_prefixlen]
    probes, ranges = list(map(kind, numbers)), Ranges.of({1: [network]})
    keys, high = parse_addresses(list(map(str, probes)))
    expected = [int(each in network) for each in probes]
    assert ranges.kinds_of(keys, high).tolist() == expected
    with np.errstate(over="ignore"):
        assert [kind_of(ranges, *each) for each in zip(keys, high, strict=True)] == expected


def test_home_is_the_private_ranges_unless_it_is_given():
    texts = ["10.9.9.9", "172.31.0.1", "fd00::1", "172.32.0.1", "203.0.113.9", "2001:db8::1"]
    addresses = parse_addresses(texts)
    assert home_ranges([]).kinds_of(*addresses).tolist() == [1, 1, 1, 0, 0, 0]
    given = home_ranges(["203.0.113.9", "2001:db8::5/32"])
    assert given.kinds_of(*addresses).tolist() == [0, 0, 0, 0, 1, 1]
    with pytest.raises(FlowsieveError, match=r"home network.*10\.0\.0\.0/33"):
        home_ranges(["10.0.0.0/33"])
