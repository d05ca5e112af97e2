"""The tables as they stand after the newest migration."""

from __future__ import annotations

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

REVISION = "0003"
# Not Alembic's default name, so that the database can be shared with MLflow or an application.
REVISION_TABLE = "boostgate_revision"

MEAL_PLAN_SCORES = (
    "plan_alignment_score",
    "constraint_respect_score",
    "edit_distance_score",
    "diversity_score",
    "leftovers_score",
)

OURS = sa.MetaData()

runs = sa.Table(
    "boostgate_runs",
    OURS,
    sa.Column("id", sa.String(36), primary_key=True),
    sa.Column("status", sa.String(16), nullable=False),
    sa.Column("verdict", sa.String(16)),
    sa.Column("suite", sa.Text),
    sa.Column("model_name", sa.Text, nullable=False),
    sa.Column("model_version", sa.Text, nullable=False),
    sa.Column("baseline_model_name", sa.Text),
    sa.Column("baseline_version", sa.Text),
    sa.Column("dataset", sa.Text, nullable=False),
    sa.Column("dataset_sha256", sa.String(64)),
    sa.Column("catalogue_sha256", sa.String(64)),
    sa.Column("config_sha256", sa.String(64)),
    sa.Column("mlflow_run_id", sa.Text),
    sa.Column("n_rows", sa.BigInteger),
    sa.Column("metrics", sa.JSON),
    sa.Column("baseline_metrics", sa.JSON),
    sa.Column("result", sa.JSON),
    sa.Column("error_message", sa.Text),
    sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("heartbeat_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("finished_at", sa.DateTime(timezone=True)),
    sa.Column("host", sa.Text, nullable=False),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("started_by", sa.Text),
    sa.Column("git_commit", sa.Text),
    sa.Index("ix_boostgate_runs_dataset", "dataset_sha256"),
    sa.Index("ix_boostgate_runs_model", "model_name", "model_version"),
    sa.Index("ix_boostgate_runs_status", "status"),
)

promotions = sa.Table(
    "boostgate_promotions",
    OURS,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("action", sa.String(16), nullable=False),
    sa.Column("status", sa.String(16), nullable=False),
    sa.Column("model_name", sa.Text, nullable=False),
    sa.Column("alias", sa.Text, nullable=False),
    sa.Column("from_version", sa.Text),
    sa.Column("to_version", sa.Text),
    sa.Column("run_id", sa.String(36)),
    sa.Column("undoes", sa.Integer),
    sa.Column("policy", sa.Text),
    sa.Column("started_by", sa.Text),
    sa.Column("git_commit", sa.Text),
    sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("override_reason", sa.Text),
    sa.Column("overridden", sa.Text),  # the refusal that it set aside
)

holdouts = sa.Table(
    "boostgate_holdouts",
    OURS,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("run_id", sa.String(36), nullable=False),
    sa.Column("dataset", sa.Text, nullable=False),
    sa.Column("dataset_sha256", sa.String(64), nullable=False),
    sa.Column("candidate", sa.Text, nullable=False),
    sa.Column("champion", sa.Text, nullable=False),
    sa.Column("fingerprint", sa.JSON),
    sa.Index("ix_boostgate_holdouts_run", "run_id"),
    sa.Index("ix_boostgate_holdouts_champion", "champion"),
)


def exp_tables(schema: str | None) -> sa.MetaData:
    """The `exp` tables as we create them. They may be someone else's, so no migration ever alters them."""
    tables = sa.MetaData(schema=schema)
    uuid = sa.String(36).with_variant(postgresql.UUID(as_uuid=False), "postgresql")

    def identity() -> list[sa.Column]:
        # SQLite has no function that makes a UUID.
        default = sa.text("gen_random_uuid()") if schema else None
        return [
            sa.Column("id", uuid, primary_key=True, server_default=default),
            sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.func.now()),
        ]

    sa.Table("policies", tables, *identity(), sa.Column("name", sa.Text, nullable=False, unique=True))
    sa.Table(
        "policy_versions",
        tables,
        *identity(),
        sa.Column("policy_id", uuid, sa.ForeignKey("policies.id"), nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("mlflow_model_name", sa.Text),
        sa.Column("mlflow_model_version", sa.Text),
        sa.Column("config_defaults", sa.JSON().with_variant(postgresql.JSONB, "postgresql")),
        sa.Column("status", sa.Text, nullable=False, server_default="active"),
        sa.CheckConstraint("status IN ('active', 'deprecated', 'archived')"),
        sa.UniqueConstraint("policy_id", "version"),
    )
    sa.Table(
        "offline_replay_results",
        tables,
        *identity(),
        sa.Column("policy_version_id", uuid, sa.ForeignKey("policy_versions.id"), nullable=False, index=True),
        sa.Column("dataset_version", sa.Text),
        sa.Column("mlflow_run_id", sa.Text),
        *(sa.Column(score, sa.Numeric(10, 6)) for score in MEAL_PLAN_SCORES),
        sa.Column("baseline_version_id", uuid, sa.ForeignKey("policy_versions.id")),
        sa.Column("is_better_than_baseline", sa.Boolean),
        sa.Column("status", sa.Text, nullable=False, server_default="completed"),
        sa.Column("error_message", sa.Text),
        sa.CheckConstraint("status IN ('running', 'completed', 'failed')"),
    )
    return tables
