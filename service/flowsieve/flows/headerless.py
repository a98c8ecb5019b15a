"""The column names of the public data sets that are published without a header."""

from collections.abc import Sequence

KDD_FEATURES = tuple(
    """duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent hot
    num_failed_logins logged_in num_compromised root_shell su_attempted num_root num_file_creations
    num_shells num_access_files num_outbound_cmds is_host_login is_guest_login count srv_count
    serror_rate srv_serror_rate rerror_rate srv_rerror_rate same_srv_rate diff_srv_rate
    srv_diff_host_rate dst_host_count dst_host_srv_count dst_host_same_srv_rate
    dst_host_diff_srv_rate dst_host_same_src_port_rate dst_host_srv_diff_host_rate
    dst_host_serror_rate dst_host_srv_serror_rate dst_host_rerror_rate dst_host_srv_rerror_rate
    """.split()  # noqa: SIM905
)
UNSW_COLUMNS = tuple(
    """srcip sport dstip dsport proto state dur sbytes dbytes sttl dttl sloss dloss service sload
    dload spkts dpkts swin dwin stcpb dtcpb smeansz dmeansz trans_depth res_bdy_len sjit djit stime
    ltime sintpkt dintpkt tcprtt synack ackdat is_sm_ips_ports ct_state_ttl ct_flw_http_mthd
    is_ftp_login ct_ftp_cmd ct_srv_src ct_srv_dst ct_dst_ltm ct_src_ltm ct_src_dport_ltm
    ct_dst_sport_ltm ct_dst_src_ltm attack_cat label""".split()  # noqa: SIM905
)
# The columns in order: a prefix, then the names that it goes before.
_AWID_FIELDS = """
frame: interface_id dlt offset_shift time_epoch time_delta time_delta_displayed time_relative len
    cap_len marked ignored;
radiotap: version pad length;
radiotap.present: tsft flags rate channel fhss dbm_antsignal dbm_antnoise lock_quality
    tx_attenuation db_tx_attenuation dbm_tx_power antenna db_antsignal db_antnoise rxflags
    xchannel mcs ampdu vht reserved rtap_ns vendor_ns ext;
radiotap: mactime;
radiotap.flags: cfp preamble wep frag fcs datapad badfcs shortgi;
radiotap: datarate channel.freq;
radiotap.channel.type: turbo cck ofdm 2ghz 5ghz passive dynamic gfsk gsm sturbo half quarter;
radiotap: dbm_antsignal antenna rxflags.badplcp;
wlan.fc: type_subtype version type subtype ds frag retry pwrmgt moredata protected order;
wlan: duration ra da ta sa bssid frag seq bar.type ba.control.ackpolicy ba.control.multitid
    ba.control.cbitmap bar.compressed.tidinfo ba.bm fcs_good;
wlan_mgt.fixed.capabilities: ess ibss cfpoll.ap privacy preamble pbcc agility spec_man
    short_slot_time apsd radio_measurement dsss_ofdm del_blk_ack imm_blk_ack;
wlan_mgt.fixed: listen_ival current_ap status_code timestamp beacon aid reason_code auth.alg
    auth_seq category_code htact chanwidth fragment sequence;
wlan_mgt: tagged.all ssid ds.current_channel tim.dtim_count tim.dtim_period tim.bmapctl.multicast
    tim.bmapctl.offset country_info.environment rsn.version rsn.gcs.type rsn.pcs.count
    rsn.akms.count rsn.akms.type;
wlan_mgt.rsn.capabilities: preauth no_pairwise ptksa_replay_counter gtksa_replay_counter mfpr mfpc
    peerkey;
wlan_mgt: tcprep.trsmt_pow tcprep.link_mrg;
wlan: wep.iv wep.key wep.icv tkip.extiv ccmp.extiv;
wlan.qos: tid priority eosp ack amsdupresent buf_state_indicated bit4 txop_dur_req
    buf_state_indicated;
data: len
"""
AWID_COLUMNS = (
    *(
        f"{prefix.strip()}.{name}"
        for prefix, names in (group.split(":") for group in _AWID_FIELDS.split(";"))
        for name in names.split()
    ),
    "class",
)


def data_set_columns(row: Sequence[str]) -> tuple[str, ...] | None:
    """Name the cells of a record of KDD99, NSL-KDD, UNSW-NB15 or AWID."""
    kdd = (*KDD_FEATURES, "label", "difficulty")
    if len(KDD_FEATURES) <= len(row) <= len(kdd) and row[1].lower() in ("tcp", "udp", "icmp"):
        return kdd[: len(row)]
    if len(row) == len(UNSW_COLUMNS) and row[0].count(".") == 3 and row[-1] in ("0", "1"):
        return UNSW_COLUMNS
    if len(row) == len(AWID_COLUMNS) and "?" in row:
        return AWID_COLUMNS
    return None
