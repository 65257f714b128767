//! Git and chart repositories as read-only file trees.
