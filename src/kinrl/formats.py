"""The version of everything that kinrl saves. `storage/migrations.py` brings earlier archives up to these."""

ARCHIVE = 3
"""`policy.zip`, `episodes.zip` and a saved classifier."""
LOG = 3
"""The header of `Log.to_arrays`."""
AGENT_STATE = 1
CLASSIFIER = 1
CLASS_MODEL = 1
TRANSFER_LEARNER = 1
SUMMARY = 1
JSON_EXPORT = 1
