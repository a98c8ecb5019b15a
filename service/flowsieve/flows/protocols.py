"""IP protocols, which exporters give by name or by number."""

import math

import pyarrow as pa

from flowsieve.arrays import Floats
from flowsieve.flows.distinct import map_distinct
from flowsieve.flows.feed import name_key

ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58

# In order from 0: IANA's keyword, then the spellings of Suricata, goflow2, nfdump and pmacct.
_NAMES = """
hopopt|ip icmp igmp ggp ipv4|ipip|ipinip|ipencap st tcp cbt egp igp bbnrccmon|bbn nvpii|nvp pup
argus emcon|encom xnet chaos udp mux dcnmeas|dcn hmp prm xnsidp|xns trunk1|trnk1 trunk2|trnk2 leaf1
leaf2 rdp irtp isotp4|iso4 netblt|netbk mfensp|mfesp meritinp|meinp dccp 3pc idpr xtp ddp idprcmtp
tp il ipv6 sdrp ipv6route|rte6 ipv6frag|frag6 idrp rsvp gre dsr|mhrp bna esp|ipsecesp ah|ipsecah
inlsp swipe narp mobile|mobil|minipv4 tlsp skip ipv6icmp|icmpv6|icmp6 ipv6nonxt|nohe6|ipv6no
ipv6opts|opts6 host|anyhostinternal cftp net|anylocalnetwork satexpak|satnt kryptolan|klan rvd ippc
fs|anydistributedfilesystem satmon|satm visa ipcv|ipcu cpnx cphb|rspf wsn pvp brsatmon|bsatm sunnd
wbmon wbexpak|wbexp isoip vmtp securevmtp|svmtp vines ttp|iptm nsfnetigp|nsigp dgp tcf eigrp
ospf|ospfigp spriterpc|srpc larp mtp ax25 os|nos micp sccsp etherip|ethip encap
anyprivateencryptionscheme gmtp ifmp pnni pim aris scps qnx an ipcomp|ipcmp snp compaqpeer|cpqpp
ipxinip|ipxip vrrp|carp pgm 0hop|any0hopprotocol l2tp ddx iatp stp srp uti smp sm ptp
isis|isisoveripv4|isis4 fire crtp crudp sscopmce iplt sps pipe sctp fc rsvpe2eignore
mobilityheader|mobility|mhead udplite|udpl mplsinip|mpls manet hip shim6 wesp rohc ethernet aggfrag
nsh homa bitemu
"""
# What exporters write for a protocol that they have no name for. IANA reserves this number.
_UNNAMED = ("unknowntransport", "unknown", "unassigned", "unas", "experimental", "reserved", "any")
_NUMBERS = {
    name: number for number, names in enumerate(_NAMES.split()) for name in names.split("|")
} | dict.fromkeys(_UNNAMED, 255)


def read_protocols(column: pa.StringArray) -> Floats:
    """IANA numbers, and NaN for anything that is not a protocol."""
    return map_distinct(column, _number)


def _number(text: str) -> float:
    if (known := _NUMBERS.get(name_key(text))) is not None:
        return known
    try:
        number = float(text)
    except ValueError:
        return math.nan
    return number if 0 <= number <= 255 and number.is_integer() else math.nan
