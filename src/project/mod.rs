//! A project's own settings.
