"""The queries, bodies and replies of the routes for incidents, leads and hosts."""

from datetime import UTC, datetime
from ipaddress import ip_network
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from flowsieve.incidents.notices import Severity, Status, Triage
from flowsieve.incidents.store.search import NO_HOST, Filter, Order
from flowsieve.schema import Family

MOST_IDS = 1000
ALLOW_DAYS = 30

_T = TypeVar("_T")
# Comma-separated, or repeated.
_Several = Annotated[
    list[_T],
    BeforeValidator(lambda given: [part for each in given for part in each.split(",") if part]),
    Field(max_length=100),
]
_Moment = Annotated[datetime, AfterValidator(lambda at: at.replace(tzinfo=at.tzinfo or UTC))]
_Network = Annotated[str, AfterValidator(lambda text: str(ip_network(text.strip(), strict=False)))]
_Id = Annotated[str, Field(max_length=64)]
_Note = Annotated[str, Field(max_length=2000)]


class _Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")


class SiteQuery(_Closed):
    site: str | None = Field(None, max_length=255, description="By default, every site.")

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A form sends its empty fields too."""
        return {k: value for k, value in given.items() if value != "" or k not in cls.model_fields}


class LeadQuery(SiteQuery):
    id: _Several[_Id] = []
    host: _Several[_Network] = Field([], description="An address or a network, at either end.")
    family: _Several[Family] = []
    since: _Moment | None = Field(
        None, description="With flows at or after this time: ISO 8601, or seconds since the epoch."
    )
    until: _Moment | None = Field(None, description="With flows at or before this time.")
    limit: int = Field(500, ge=1, le=10_000, description="The size of a page.")
    cursor: str | None = Field(None, max_length=255, description="The last page's `next_cursor`.")
    export: Literal["csv", "json"] | None = Field(
        None, description="Download every match as a file, with no paging."
    )

    def as_filter(self) -> Filter:
        as_given = {"id", "family", "severity", "status", "triage", "allowed", "listed_under"}
        return Filter(
            host=[ip_network(each) for each in self.host],
            site=[self.site] if self.site else [],
            since=self.since.timestamp() if self.since else None,
            until=self.until.timestamp() if self.until else None,
            **self.model_dump(include=as_given),
        )


class HostQuery(LeadQuery):
    severity: _Several[Severity] = []
    status: _Several[Status] = Field([], description="By default, `open` and `closed`.")
    triage: _Several[Triage] = []
    allowed: bool | None = Field(None, description="Whether an allow entry has marked it.")


class IncidentQuery(HostQuery):
    order: Order = Field("newest", description="`newest` and `oldest` go by `first_seen`.")
    listed_under: str | None = Field(
        None, max_length=64, description=f"An incident's `host`, or `{NO_HOST}` if it has none."
    )


class AllowQuery(_Closed):
    export: Literal["csv", "json"] | None = Field(None, description="`json` is the usual reply.")


class Decision(_Closed):
    """A field that is left out keeps its value."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"triage": "acknowledged", "note": "Asked the owner."}]}
    )
    triage: Triage | None = None
    note: _Note | None = None


class Decisions(Decision):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"ids": ["955aaec20910decd"], "triage": "acknowledged"}]}
    )
    ids: list[_Id] = Field(min_length=1, max_length=MOST_IDS)


class NewAllowEntry(_Closed):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"entry": "source=192.0.2.10+family=scan"}]}
    )
    entry: str = Field(max_length=1000, description="As for `--allow`.")
    expires: _Moment | None = Field(
        None, description=f"Left out, in {ALLOW_DAYS} days. Null is never."
    )
    note: _Note = ""


class AllowEntry(_Closed):
    id: int
    entry: str
    note: str
    created: datetime
    expires: datetime | None
    from_settings: bool = Field(description="Given with `--allow`, so it cannot be undone here.")


class AllowEntries(_Closed):
    entries: list[AllowEntry]


class Technique(_Closed):
    id: str
    name: str


class Timeline(_Closed):
    step: float = Field(description="In seconds.")
    counts: list[tuple[float, int]] = Field(description="The start of each step, and its flows.")


class Evidence(BaseModel):
    model_config = ConfigDict(extra="allow")

    sources: int
    destinations: int
    ports: int
    top_sources: dict[str, int]
    top_destinations: dict[str, int]
    top_ports: dict[str, int]
    own_hosts: list[str] = Field([], description="The first 256 of the user's own hosts in it.")
    protocols: dict[str, int]
    packets: int
    bytes: int
    highest_score: float
    timeline: Timeline | None = None
    gaps: list[float] = Field([], description="Recent seconds between flows.")
    sizes: list[float] = Field([], description="Recent bytes of a flow.")


class _Finding(BaseModel):
    model_config = ConfigDict(extra="allow")

    id: str
    site: str | None
    host: str | None = Field(description="The user's own host, or else the source.")
    source: str | None
    destination: str | None
    port: int | None
    name: str | None = Field(description="The domain.")
    family: Family
    attack_type: str | None
    reason: str
    flows: int
    first_seen: datetime
    last_seen: datetime


class Incident(_Finding):
    status: Status
    severity: Severity
    technique: Technique | None
    triage: Triage
    note: str
    allowed_by: str | None = Field(description="The allow entry that covers it.")
    evidence: Evidence
    samples: list[dict[str, Any]]


class AllowOffer(_Closed):
    entry: str
    expires: datetime


class IncidentDetail(Incident):
    allow_offer: AllowOffer | None = Field(
        description="The narrowest entry that covers it, ready for `POST /allow`."
    )


class Decided(_Closed):
    incidents: list[IncidentDetail]


class Lead(_Finding):
    protocol: str | None
    score: float
    factors: list[str]
    incident: str | None
    timeline: Timeline | None
    gaps: list[float]
    sizes: list[float]


class RankedHost(_Closed):
    host: str
    site: str | None
    at_home: bool
    severity: Severity | None = Field(description="The highest among its incidents.")
    families: list[Family]
    incidents: int
    new: int
    open: int
    leads: int
    lead_score: float | None = Field(description="Of its best lead.")
    last_seen: datetime
    reason: str | None = Field(description="Of its most urgent incident, or else of its best lead.")


class _Page(_Closed):
    total: int = Field(description="Matches on all pages.")
    next_cursor: str | None


class IncidentPage(_Page):
    incidents: list[Incident]


class LeadPage(_Page):
    leads: list[Lead]


class HostPage(_Page):
    hosts: list[RankedHost]


class Peer(BaseModel):
    model_config = ConfigDict(extra="allow")

    destination: str | None
    name: str | None
    port: int | None
    protocol: str | None
    flows: int
    first_seen: datetime
    last_seen: datetime


class Host(_Closed):
    host: str
    site: str | None
    incidents: list[Incident] = Field(description="The newest 100.")
    total_incidents: int
    leads: list[Lead] = Field(description="The best 100.")
    total_leads: int
    names: list[str] = Field(description="The domains in its incidents, leads and peers.")
    peers: list[Peer] = Field(description="The services that it calls most.")
