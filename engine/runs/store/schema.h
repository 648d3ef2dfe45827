#pragma once

#include "engine/runs/store/store.h"

namespace mantissa {

/// Each takes a store from one version to the next, starting from an empty database.
inline constexpr std::array<const char*, kStoreVersion> kUpgrades{R"(
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, experiment INTEGER, started TEXT NOT NULL, title TEXT NOT NULL,
    variant TEXT NOT NULL, policy TEXT NOT NULL, backend TEXT NOT NULL, arithmetic TEXT NOT NULL,
    scaling TEXT NOT NULL, has_twin INTEGER NOT NULL, planned_steps INTEGER NOT NULL, steps_per_epoch INTEGER NOT NULL,
    batch_size INTEGER NOT NULL, status TEXT NOT NULL DEFAULT 'running', steps INTEGER NOT NULL DEFAULT 0,
    skipped_steps INTEGER NOT NULL DEFAULT 0, step_ms REAL, reason TEXT NOT NULL DEFAULT '',
    host TEXT NOT NULL, process INTEGER NOT NULL, machine TEXT NOT NULL, project TEXT NOT NULL);
CREATE TABLE steps (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, step INTEGER NOT NULL, loss REAL NOT NULL,
    loss_scale REAL NOT NULL, learning_rate REAL NOT NULL, skipped INTEGER NOT NULL, twin_loss REAL, divergence REAL,
    ms REAL NOT NULL, PRIMARY KEY (run, step)) WITHOUT ROWID;
CREATE TABLE validations (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, step INTEGER NOT NULL, metric TEXT NOT NULL,
    value REAL NOT NULL, twin_value REAL);
CREATE INDEX validations_by_run ON validations (run, step);
CREATE TABLE events (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, step INTEGER NOT NULL, layer TEXT NOT NULL,
    pass TEXT NOT NULL, message TEXT NOT NULL);
CREATE INDEX events_by_run ON events (run, step);
)",
                                                                  "ALTER TABLE steps ADD COLUMN lost_updates REAL;", R"(
ALTER TABLE runs ADD COLUMN memory REAL;
ALTER TABLE runs ADD COLUMN twin_memory REAL;
ALTER TABLE runs ADD COLUMN fingerprint TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN parent INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN own_ms REAL;
ALTER TABLE runs ADD COLUMN twin_ms REAL;
ALTER TABLE runs ADD COLUMN probe_share REAL;
ALTER TABLE events ADD COLUMN kind TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN tensor TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN value REAL;
ALTER TABLE events ADD COLUMN format TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN data_row INTEGER;
CREATE TABLE probes (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, step INTEGER NOT NULL, place INTEGER NOT NULL,
    layer TEXT NOT NULL, policy TEXT NOT NULL, loss_scale REAL NOT NULL, divergence REAL, output_error REAL,
    gradient_error REAL, gradient_cosine REAL, gradient_norm REAL, lost_updates REAL, largest_output REAL,
    largest_gradient REAL, largest_update REAL, outputs TEXT NOT NULL, gradients TEXT NOT NULL, updates TEXT NOT NULL,
    PRIMARY KEY (run, step, place)) WITHOUT ROWID;
CREATE TABLE answers (
    run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE, are_classes INTEGER NOT NULL, examples TEXT NOT NULL,
    classes TEXT NOT NULL, targets BLOB, own BLOB, twin BLOB);
CREATE TABLE checkpoints (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, step INTEGER NOT NULL, of_twin INTEGER NOT NULL,
    layer TEXT NOT NULL, policies TEXT NOT NULL, learning_rate REAL, twin_loss REAL NOT NULL, loss_scale REAL NOT NULL,
    scale_good_steps INTEGER NOT NULL, skips_in_a_row INTEGER NOT NULL, good_steps INTEGER NOT NULL,
    PRIMARY KEY (run, step, of_twin));
CREATE TABLE checkpoint_tensors (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, step INTEGER NOT NULL, of_twin INTEGER NOT NULL,
    name TEXT NOT NULL, shape BLOB, dtype TEXT NOT NULL, elements BLOB, PRIMARY KEY (run, step, of_twin, name));
)",
                                                                  R"(
ALTER TABLE runs ADD COLUMN name TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN note TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN launch TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN change TEXT NOT NULL DEFAULT '';
CREATE TABLE backups (
    run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE, step INTEGER NOT NULL, status TEXT NOT NULL,
    events_at_step INTEGER NOT NULL, metrics_at_step INTEGER NOT NULL, checksum INTEGER NOT NULL, facts TEXT NOT NULL);
CREATE TABLE backup_bytes (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, place INTEGER NOT NULL, bytes BLOB NOT NULL,
    PRIMARY KEY (run, place));
)"};

}  // namespace mantissa
