"""Settings that fit Upkeep to an application's tables, and a user's own rules."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from orchestration.settings.durations import LifetimeOrZero
from orchestration.settings.reference import REFERENCE
from orchestration.settings.rule_options import RuleOptions
from orchestration.settings.values import Cron, FieldName, Name, Section, Sql, require_known


class Expression(Section):
    sql: Sql


class Constant(Section):
    constant: str


def _source(given: Any) -> Any:
    if isinstance(given, dict):
        return Expression(**given)
    if given and isinstance(given, str | Expression):
        return given
    raise ValueError('write a column name, or { sql = "..." }')


def _treatment(given: Any) -> Any:
    if isinstance(given, dict):
        return Constant(**given)
    if isinstance(given, Constant) or given in ("null", "pseudonym", "random", "derived"):
        return given
    raise ValueError('write "null", "pseudonym", "random", "derived" or { constant = "..." }')


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str | dict) else given


AS_LIST = BeforeValidator(_as_list)
ColumnSource = Annotated[str | Expression, BeforeValidator(_source)]
Treatment = Annotated[
    Literal["null", "pseudonym", "random", "derived"] | Constant, BeforeValidator(_treatment)
]


FieldNames = Annotated[tuple[FieldName, ...], AS_LIST]


class LinkSetting(Section):
    column: FieldNames = ()
    sql: Sql | None = None
    to: FieldNames = ()  # "customer", "customer.number", or one of those for each column
    when: dict[Name, str | int] = Field(default_factory=dict)  # the type of a polymorphic pair

    @model_validator(mode="before")
    @classmethod
    def _column_alone(cls, given: Any) -> Any:
        return {"column": given} if isinstance(given, str | list) else given

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.column) == bool(self.sql):
            raise ValueError('write { column = "customer_id", to = "customer" }, or sql for column')
        return self


class _Table(Section):
    schema_name: Name = Field("public", alias="schema")
    only: bool = False
    personal: dict[FieldName, Treatment] = Field(default_factory=dict)
    not_personal: tuple[Name, ...] = ()
    on_update: dict[Name, Sql] = Field(default_factory=dict)

    def _require_something_to_scrub(self) -> None:
        if not {*self.personal.values()} - {"derived"}:
            raise ValueError('action "scrub" needs columns, such as personal = { notes = "null" }')


class KeyedTable(_Table):
    table: Name
    key: Name | Annotated[tuple[Name, ...], Field(min_length=1)] = "id"

    @property
    def key_columns(self) -> tuple[str, ...]:
        return (self.key,) if isinstance(self.key, str) else self.key


class RelatedTable(KeyedTable):
    link: LinkSetting | None = None  # None: as in the map
    action: Literal["scrub", "delete"]

    @model_validator(mode="after")
    def _scrubs_something(self) -> Self:
        if self.action == "scrub":
            self._require_something_to_scrub()
        return self


class TableMapping(_Table):
    table: Name | None = None
    columns: dict[str, ColumnSource] = Field(default_factory=dict)
    absent: tuple[str, ...] = ()
    meanings: dict[str, Sql] = Field(default_factory=dict)
    related: tuple[RelatedTable, ...] = ()


class DispatchMapping(TableMapping):
    filter: Sql | None = None
    on_delivered: dict[Name, Sql] = Field(default_factory=dict)
    on_failed: dict[Name, Sql] = Field(default_factory=dict)
    on_dead: dict[Name, Sql] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _outcomes_fit(self) -> Self:
        written = {*self.on_delivered, *self.on_failed, *self.on_dead}
        if written and not self.filter:
            raise ValueError(
                "on_delivered, on_failed and on_dead need a filter that picks the rows to send, "
                """such as filter = "status = 'failed'\""""
            )
        for name in ("id", "payload"):
            if self.columns.get(name, name) in written:
                raise ValueError(f"an outcome may not write the column that holds the {name}")
        return self


class Tables(Section):
    dispatch_errors: DispatchMapping = DispatchMapping()
    events: TableMapping = TableMapping()
    leads: TableMapping = TableMapping()
    users: TableMapping = TableMapping()
    import_jobs: TableMapping = TableMapping()
    outbox_emails: TableMapping = TableMapping()

    @field_validator("*")
    @classmethod
    def _fits_the_reference(cls, mapping: TableMapping, info: ValidationInfo) -> TableMapping:
        reference = REFERENCE[str(info.field_name)]
        known = [*reference.columns, *reference.unused, *reference.on_request]
        require_known(mapping.columns, known, "column")
        optional = {*reference.optional, *reference.unused}
        if isinstance(mapping, DispatchMapping) and mapping.filter:
            optional = {*known} - {"id", "payload"}
        require_known(mapping.absent, optional, "optional column")
        require_known(mapping.meanings, reference.meanings, "meaning")
        if isinstance(mapping.columns.get("id"), Expression):
            raise ValueError("columns.id must name a column, not an expression")
        if mapping.personal and info.field_name != "leads":
            raise ValueError("no built-in rule scrubs this table; put personal in a [rules.NAME]")
        if info.field_name == "leads" and not all(each.link for each in mapping.related):
            raise ValueError("each related table needs its `link`")
        if mapping.related and info.field_name not in ("leads", "import_jobs"):
            raise ValueError("only leads and import_jobs have related tables")
        return mapping


class Notification(Section):
    to: ColumnSource
    template: Annotated[str, Field(pattern=r"^[\w-]+$")]
    columns: tuple[Name, ...] = ()


class OwnRule(KeyedTable, RuleOptions):
    description: str = ""
    counts_from: ColumnSource
    period: LifetimeOrZero
    notify: Notification | None = None
    action: Literal["scrub", "update", "delete"]
    set: dict[Name, Sql] = Field(default_factory=dict)
    related: tuple[RelatedTable, ...] = ()
    schedule: Cron = "30 3 * * *"

    @model_validator(mode="after")
    def _says_what_to_change(self) -> Self:
        if self.action == "scrub" and self.personal:
            self._require_something_to_scrub()
        if self.archive and self.action != "delete":
            raise ValueError('only action "delete" takes archive')
        if self.action == "update" and (not self.set or self.filter == "true"):
            raise ValueError('action "update" needs set, and a filter that the update makes false')
        if self.action == "delete" and self.set:
            raise ValueError('action "delete" takes no set')
        if self.action != "scrub" and self.personal:
            raise ValueError('only action "scrub" takes personal')
        return self
