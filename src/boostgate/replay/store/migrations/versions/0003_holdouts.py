"""Create the table of holdouts, and record the overrides of promotions."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("boostgate_promotions", sa.Column("override_reason", sa.Text))
    op.add_column("boostgate_promotions", sa.Column("overridden", sa.Text))
    holdouts = op.create_table(
        "boostgate_holdouts",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("run_id", sa.String(36), nullable=False),
        sa.Column("dataset", sa.Text, nullable=False),
        sa.Column("dataset_sha256", sa.String(64), nullable=False),
        sa.Column("candidate", sa.Text, nullable=False),
        sa.Column("champion", sa.Text, nullable=False),
        sa.Column("fingerprint", sa.JSON),
    )
    op.create_index("ix_boostgate_holdouts_run", "boostgate_holdouts", ["run_id"])
    op.create_index("ix_boostgate_holdouts_champion", "boostgate_holdouts", ["champion"])
    op.bulk_insert(holdouts, _holdouts_of_earlier_runs())


def _holdouts_of_earlier_runs() -> list[dict[str, str]]:
    """Their rows are gone, so they are known by their files' bytes alone."""
    names = ("model_name", "model_version", "baseline_model_name", "baseline_version")
    columns = ("id", "status", "started_at", "dataset", "dataset_sha256", *names)
    runs = sa.table("boostgate_runs", *map(sa.column, columns), sa.column("result", sa.JSON))
    query = runs.select().where(runs.c.status == "completed", runs.c.dataset_sha256.is_not(None))
    rows = []
    for run in op.get_bind().execute(query.order_by(runs.c.started_at)):
        facts = (run.result or {}).get("provenance", {})
        candidate = facts.get("candidate_sha256") or _label(run.model_name, run.model_version)
        champion = facts.get("baseline_sha256") or _label(run.baseline_model_name, run.baseline_version)
        rows.append(
            {
                "run_id": run.id,
                "dataset": run.dataset,
                "dataset_sha256": run.dataset_sha256,
                "candidate": candidate,
                "champion": champion,
            }
        )
    return rows


def _label(name: str | None, version: str | None) -> str:
    return f"{name} v{version}" if version else name or ""
