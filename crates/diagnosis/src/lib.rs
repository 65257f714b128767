//! Health and root causes from a snapshot of objects.
