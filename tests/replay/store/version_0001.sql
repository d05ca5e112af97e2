-- A results database as version 0001 wrote it. Never edit it: it must open for ever.
BEGIN TRANSACTION;
CREATE TABLE boostgate_revision (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT boostgate_revision_pkc PRIMARY KEY (version_num)
);
INSERT INTO "boostgate_revision" VALUES('0001');
CREATE TABLE boostgate_runs (
	id VARCHAR(36) NOT NULL,
	status VARCHAR(16) NOT NULL,
	verdict VARCHAR(16),
	suite TEXT,
	model_name TEXT NOT NULL,
	model_version TEXT NOT NULL,
	baseline_model_name TEXT,
	baseline_version TEXT,
	dataset TEXT NOT NULL,
	dataset_sha256 VARCHAR(64),
	catalogue_sha256 VARCHAR(64),
	config_sha256 VARCHAR(64),
	mlflow_run_id TEXT,
	n_rows BIGINT,
	metrics JSON,
	baseline_metrics JSON,
	result JSON,
	error_message TEXT,
	started_at DATETIME NOT NULL,
	heartbeat_at DATETIME NOT NULL,
	finished_at DATETIME,
	host TEXT NOT NULL,
	pid INTEGER NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "boostgate_runs" VALUES('17d7cf12-621e-4b46-8769-3375dee7a180','completed','FAIL',NULL,'planner','4','planner','3','/d',NULL,NULL,NULL,'abc4',NULL,'{"plan_alignment_score": 0.872, "constraint_respect_score": 1.0, "edit_distance_score": 0.921, "diversity_score": 0.834, "leftovers_score": 0.756}',NULL,NULL,NULL,'2020-12-25 08:34:59.193179','2020-12-25 08:34:59.193179','2020-12-25 08:34:59.202997','example',1000);
INSERT INTO "boostgate_runs" VALUES('1324cc80-2123-4e25-bd69-5c1992c382ca','failed',NULL,NULL,'planner','4','planner','3','/d',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'The candidate planner v4 raised an error on row 3.','2020-12-25 08:34:59.210316','2020-12-25 08:34:59.210316','2020-12-25 08:34:59.219347','example',1000);
CREATE TABLE offline_replay_results (
	id VARCHAR(36) NOT NULL,
	created_at DATETIME DEFAULT CURRENT_TIMESTAMP,
	policy_version_id VARCHAR(36) NOT NULL,
	dataset_version TEXT,
	mlflow_run_id TEXT,
	plan_alignment_score NUMERIC(10, 6),
	constraint_respect_score NUMERIC(10, 6),
	edit_distance_score NUMERIC(10, 6),
	diversity_score NUMERIC(10, 6),
	leftovers_score NUMERIC(10, 6),
	baseline_version_id VARCHAR(36),
	is_better_than_baseline BOOLEAN,
	status TEXT DEFAULT 'completed' NOT NULL,
	error_message TEXT,
	PRIMARY KEY (id),
	CHECK (status IN ('running', 'completed', 'failed')),
	FOREIGN KEY(policy_version_id) REFERENCES policy_versions (id),
	FOREIGN KEY(baseline_version_id) REFERENCES policy_versions (id)
);
INSERT INTO "offline_replay_results" VALUES('469f638b-0379-55f8-8978-54eb32eaf394','2020-12-25 08:34:59.193179','05f08183-2c28-4df5-823e-d0d66b2c55d0','/d','abc4',0.872,1,0.921,0.834,0.756,NULL,0,'completed',NULL);
INSERT INTO "offline_replay_results" VALUES('4a5688f8-67ce-5f1d-901c-74bf4793a45d','2020-12-25 08:34:59.210316','05f08183-2c28-4df5-823e-d0d66b2c55d0','/d',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'failed','The candidate planner v4 raised an error on row 3.');
CREATE TABLE policies (
	id VARCHAR(36) NOT NULL,
	created_at DATETIME DEFAULT CURRENT_TIMESTAMP,
	name TEXT NOT NULL,
	PRIMARY KEY (id),
	UNIQUE (name)
);
INSERT INTO "policies" VALUES('74d9fb6f-dfda-4fbe-9deb-587b7264bfd2','2026-12-25 08:34:59.185068','planning');
CREATE TABLE policy_versions (
	id VARCHAR(36) NOT NULL,
	created_at DATETIME DEFAULT CURRENT_TIMESTAMP,
	policy_id VARCHAR(36) NOT NULL,
	version INTEGER NOT NULL,
	mlflow_model_name TEXT,
	mlflow_model_version TEXT,
	config_defaults JSON,
	status TEXT DEFAULT 'active' NOT NULL,
	PRIMARY KEY (id),
	CHECK (status IN ('active', 'deprecated', 'archived')),
	UNIQUE (policy_id, version),
	FOREIGN KEY(policy_id) REFERENCES policies (id)
);
INSERT INTO "policy_versions" VALUES('05f08183-2c28-4df5-823e-d0d66b2c55d0','2026-12-25 08:34:59.187215','74d9fb6f-dfda-4fbe-9deb-587b7264bfd2',1,'planner','4','{}','active');
CREATE INDEX ix_boostgate_runs_model ON boostgate_runs (model_name, model_version);
CREATE INDEX ix_boostgate_runs_status ON boostgate_runs (status);
CREATE INDEX ix_offline_replay_results_policy_version_id ON offline_replay_results (policy_version_id);
COMMIT;
