"""Models and snapshots"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "models",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("version", sa.String(), nullable=False),
        sa.Column("specimen", sa.String(), nullable=False),
        sa.Column("origin", sa.String(), nullable=False),
        sa.Column("parent", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_models")),
        sa.UniqueConstraint("version", name=op.f("uq_models_version")),
    )
    op.create_table(
        "model_comparisons",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("version", sa.String(), nullable=False),
        sa.Column("comparison", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["version"], ["models.version"], name=op.f("fk_model_comparisons_version")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_model_comparisons")),
    )
    op.create_index(op.f("ix_model_comparisons_version"), "model_comparisons", ["version"])

    op.create_table(
        "model_patients",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("version", sa.String(), nullable=False),
        sa.Column("patient_id", sa.Uuid(), nullable=False),
        sa.Column("split", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["version"], ["models.version"], name=op.f("fk_model_patients_version")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_model_patients")),
        sa.UniqueConstraint("version", "patient_id", name=op.f("uq_model_patients_version_patient_id")),
    )
    op.create_index(op.f("ix_model_patients_patient_id"), "model_patients", ["patient_id"])

    op.create_table(
        "model_switches",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("specimen", sa.String(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("version", sa.String(), nullable=True),
        sa.Column("previous", sa.String(), nullable=True),
        sa.Column("actor", sa.String(), nullable=False),
        sa.Column("reason", sa.String(), nullable=True),
        sa.Column("overridden", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["previous"], ["models.version"], name=op.f("fk_model_switches_previous")),
        sa.ForeignKeyConstraint(["version"], ["models.version"], name=op.f("fk_model_switches_version")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_model_switches")),
        sa.UniqueConstraint("specimen", "number", name=op.f("uq_model_switches_specimen_number")),
    )
    op.create_table(
        "snapshots",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("specimen", sa.String(), nullable=False),
        sa.Column("checksum", sa.String(), nullable=False),
        sa.Column("plan", sa.String(), nullable=False),
        sa.Column("candidate", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(["candidate"], ["models.version"], name=op.f("fk_snapshots_candidate")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_snapshots")),
    )
    op.create_table(
        "first_answers",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("case_id", sa.Uuid(), nullable=False),
        sa.Column("triage", sa.String(), nullable=False),
        sa.Column("model_diagnosis", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("fk_first_answers_case_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_first_answers")),
        sa.UniqueConstraint("case_id", name=op.f("uq_first_answers_case_id")),
    )
    op.create_table(
        "snapshot_images",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("snapshot_id", sa.Uuid(), nullable=False),
        sa.Column("image_id", sa.Uuid(), nullable=False),
        sa.Column("case_id", sa.Uuid(), nullable=False),
        sa.Column("patient_id", sa.Uuid(), nullable=False),
        sa.Column("mask_review_id", sa.Uuid(), nullable=True),
        sa.Column("file_name", sa.String(), nullable=False),
        sa.Column("sha256", sa.String(), nullable=False),
        sa.Column("diagnosis", sa.String(), nullable=False),
        sa.Column("split", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("fk_snapshot_images_case_id")),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name=op.f("fk_snapshot_images_image_id")),
        sa.ForeignKeyConstraint(["mask_review_id"], ["reviews.id"], name=op.f("fk_snapshot_images_mask_review_id")),
        sa.ForeignKeyConstraint(["patient_id"], ["patients.id"], name=op.f("fk_snapshot_images_patient_id")),
        sa.ForeignKeyConstraint(["snapshot_id"], ["snapshots.id"], name=op.f("fk_snapshot_images_snapshot_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_snapshot_images")),
    )
    op.create_index(op.f("ix_snapshot_images_image_id"), "snapshot_images", ["image_id"])
    op.create_index(op.f("ix_snapshot_images_patient_id"), "snapshot_images", ["patient_id"])
    op.create_index(op.f("ix_snapshot_images_snapshot_id"), "snapshot_images", ["snapshot_id"])

    op.add_column("assessments", sa.Column("screen_distance", sa.Double(), nullable=True))

    op.add_column("patients", sa.Column("training_opt_out", sa.Boolean(), server_default=sa.false(), nullable=False))
