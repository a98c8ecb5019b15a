"""NetFlow 5, NetFlow 9 (RFC 3954) and IPFIX (RFC 7011) datagrams, as columns."""
