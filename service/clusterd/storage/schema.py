"""The tables as they are today. A change here needs a revision in `migrations/versions`."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    UniqueConstraint,
)
from sqlalchemy.schema import SchemaItem

metadata = MetaData()


def _owned(name: str, *columns: SchemaItem) -> Table:
    """Rows that belong to a tenant, and are listed by id."""
    key = Column("id", String(64), primary_key=True)
    tenant = Column("tenant", String(128), nullable=False)
    return Table(name, metadata, key, tenant, *columns, Index(f"{name}_by_tenant", "tenant", "id"))


installation = Table("installation", metadata, Column("id", String(16), primary_key=True))

models = _owned(
    "models",
    Column("summary", JSON, nullable=False),
    Column("cluster_names", JSON, nullable=False),
    Column("artifact_key", String(128), nullable=False),
    Column("artifact_sha256", String(64), nullable=False),
    Column("artifact_size", BigInteger, nullable=False),
    Column("label_keys", JSON, nullable=False),
    Column("document", LargeBinary, nullable=False),
)

selections = _owned("selections", Column("document", LargeBinary, nullable=False))

datasets = _owned(
    "datasets",
    Column("name", Text),
    Column("created_at", String(32), nullable=False),
    Column("n_parts", Integer, nullable=False),
    Column("rows", JSON, nullable=False),
    Column("columns", JSON, nullable=False),
)

aliases = Table(
    "aliases",
    metadata,
    Column("tenant", String(128), primary_key=True),
    Column("name", String(128), primary_key=True),
    Column("model_id", String(64), ForeignKey("models.id"), nullable=False, index=True),
    Column("previous_model_id", String(64)),
    Column("updated_at", String(32), nullable=False),
)

# How each model and alias stood when `clusterd migrate` last copied it here, which tells who has changed it since.
copied_rows = Table(
    "copied_rows", metadata, Column("id", String(64), primary_key=True), Column("digest", String(64), nullable=False)
)

jobs = _owned(
    "jobs",
    Column("kind", String(16), nullable=False),
    Column("lane", String(16), nullable=False),
    Column("status", String(16), nullable=False),
    Column("progress", Double, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("finished_at", Double),
    Column("attempt", Integer, nullable=False),
    Column("crashes", Integer, nullable=False),
    Column("lease_until", Double),
    Column("idempotency_key", String(255)),
    Column("fingerprint", String(64)),
    Column("dataset_id", String(64)),
    Column("previous_model_id", String(64)),
    Column("owns_rows", Boolean, nullable=False),
    Column("result_id", String(64)),
    Column("error", JSON(none_as_null=True)),
    # The request itself, cleared when the job ends.
    Column("rows", JSON(none_as_null=True)),
    Column("options", Text),
    UniqueConstraint("tenant", "idempotency_key", name="jobs_by_idempotency_key"),
    Index("jobs_by_status", "status", "lane", "id"),
)
