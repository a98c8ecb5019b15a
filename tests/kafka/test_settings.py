import pytest

from flowsieve.cli.main import main
from flowsieve.errors import FlowsieveError
from flowsieve.kafka.clients import read_properties
from flowsieve.kafka.settings import StreamSettings
from flowsieve.kafka.topics import check_policy


def test_a_properties_file_is_read_as_people_save_it(tmp_path):
    path = tmp_path / "client.properties"
    lines = ["# Production", "bootstrap.servers=other:9092", "", "sasl.password = a=b c", "acks2=1"]
    path.write_text("\r\n".join(lines), encoding="utf-8-sig")
    settings = StreamSettings(brokers="b", topic="t", kafka_config=path, kafka=["acks2=2"])
    assert read_properties(settings) == {"sasl.password": "a=b c", "acks2": "2"}


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--kafka=enable.auto.commit=true", "enable.auto.commit is fixed"),
        ("--kafka=hunter2", "--kafka number 1: expected KEY=VALUE"),
        ("--kafka=sasl.pasword=hunter2", 'No such configuration property: "sasl.pasword"'),
        ("--kafka=security.protocol=SASL", 'Invalid value "SASL"'),
        ("--verdicts-topic=flows", "is also a topic that the worker writes"),
        ("--incidents-topic=flowsieve-state", "is for the workers alone"),
        ("--allow=nobody", "allow-list entry 'nobody'"),
        ("--home=10.0.0.0/40", "10.0.0.0/40"),
        ("--host=0.0.0.0", "needs a token"),
    ],
)
def test_a_faulty_setting_is_named_and_no_secret_shown(
    option, message, capsys, monkeypatch, tmp_path
):
    monkeypatch.setenv("FLOWSIEVE_STATE_DIR", str(tmp_path))
    monkeypatch.setattr("flowsieve.cli.stream.start_logging", lambda: None)
    assert main(["stream", "--brokers=127.0.0.1:0", "--topic=flows", option]) == 1
    printed = capsys.readouterr().err
    assert message in printed
    assert "hunter2" not in printed


@pytest.mark.parametrize("policy", ["delete", "compact,delete"])
def test_a_state_topic_that_would_expire_is_refused(policy):
    with pytest.raises(FlowsieveError, match=f"state has cleanup.policy={policy},.* to compact"):
        check_policy("state", "compact", policy)


def test_a_policy_that_cannot_be_read_is_a_warning(caplog):
    check_policy("state", "compact", "compact")
    assert not caplog.text
    check_policy("state", "compact", None)
    assert "needs cleanup.policy=compact" in caplog.text
