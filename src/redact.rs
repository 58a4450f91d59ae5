//! Takes names and secrets out of what is shared.
