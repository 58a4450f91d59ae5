//! Many snapshots, side by side.
