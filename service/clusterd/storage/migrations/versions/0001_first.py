"""Models, k-selections, datasets, aliases and jobs."""

import secrets
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def _optional(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name, kind in types.items()]


def _create_owned(name: str, *columns: Any) -> None:
    op.create_table(name, sa.Column("id", sa.String(64), primary_key=True), *_required(tenant=sa.String(128)), *columns)
    op.create_index(f"{name}_by_tenant", name, ["tenant", "id"])


def upgrade() -> None:
    """Creates the tables of the first release."""
    installation = op.create_table("installation", sa.Column("id", sa.String(16), primary_key=True))
    op.bulk_insert(installation, [{"id": secrets.token_hex(4)}])
    artifact = _required(artifact_key=sa.String(128), artifact_sha256=sa.String(64), artifact_size=sa.BigInteger)
    _create_owned(
        "models",
        *_required(summary=sa.JSON, cluster_names=sa.JSON, label_keys=sa.JSON),
        *artifact,
        *_required(document=sa.LargeBinary),
    )
    _create_owned("selections", *_required(document=sa.LargeBinary))
    _create_owned(
        "datasets",
        *_optional(name=sa.Text),
        *_required(created_at=sa.String(32), n_parts=sa.Integer, rows=sa.JSON, columns=sa.JSON),
    )
    op.create_table(
        "aliases",
        sa.Column("tenant", sa.String(128), primary_key=True),
        sa.Column("name", sa.String(128), primary_key=True),
        sa.Column("model_id", sa.String(64), sa.ForeignKey("models.id"), nullable=False, index=True),
        *_optional(previous_model_id=sa.String(64)),
        *_required(updated_at=sa.String(32)),
    )
    _create_owned(
        "jobs",
        *_required(
            kind=sa.String(16), lane=sa.String(16), status=sa.String(16), progress=sa.Double, created_at=sa.Double
        ),
        *_required(attempt=sa.Integer, crashes=sa.Integer, owns_rows=sa.Boolean),
        *_optional(
            finished_at=sa.Double, lease_until=sa.Double, idempotency_key=sa.String(255), fingerprint=sa.String(64)
        ),
        *_optional(dataset_id=sa.String(64), result_id=sa.String(64), error=sa.JSON, rows=sa.JSON, options=sa.Text),
        *_optional(previous_model_id=sa.String(64)),
        sa.UniqueConstraint("tenant", "idempotency_key", name="jobs_by_idempotency_key"),
    )
    op.create_index("jobs_by_status", "jobs", ["status", "lane", "id"])
