//! Reading files on a machine where any of them may be missing, huge or a FIFO.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use crate::formats::text;

/// For files that are read whole. The largest real ones are a few megabytes.
const MAX_BYTES: u64 = 64 << 20;

pub fn open_regular(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

/// `None` when the file cannot be read: probes then report what depends on it as unknown.
pub fn read(path: impl AsRef<Path>) -> Option<Vec<u8>> {
    read_up_to(path.as_ref(), MAX_BYTES).ok()
}

pub fn read_up_to(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = open_regular(path)?;
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(limit) as usize + 1);
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn read_text(path: impl AsRef<Path>) -> Option<String> {
    let lossy = |error: std::string::FromUtf8Error| String::from_utf8_lossy(error.as_bytes()).into_owned();
    read(path).map(|bytes| String::from_utf8(bytes).unwrap_or_else(lossy))
}

/// A file that the user named. It may be a pipe, or `-` for standard input.
pub fn open_user_file(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if path.as_os_str() == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

/// The whole of such a file, however an editor saved it.
pub fn read_user_text(path: &Path) -> anyhow::Result<String> {
    let cannot_read = || format!("cannot read {}", path.display());
    let source = open_user_file(path).with_context(cannot_read)?;
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes).with_context(cannot_read)?;
    if bytes.len() as u64 > MAX_BYTES {
        bail!("{}: it is larger than {} MiB", cannot_read(), MAX_BYTES >> 20);
    }
    Ok(text::decode(&bytes))
}

/// The folder's entries in name order, or none when it cannot be read.
pub fn list(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    paths
}

pub fn list_prefixed(folder: impl AsRef<Path>, prefix: &str) -> Vec<PathBuf> {
    list(folder).into_iter().filter(|path| name(path).starts_with(prefix)).collect()
}

/// The last component, or nothing when it is not UTF-8.
pub fn name(path: &Path) -> &str {
    // Not `Path::file_name`, which parses the whole path and showed in profiles.
    let last = path.as_os_str().as_encoded_bytes().rsplit(|byte| *byte == b'/').find(|part| !part.is_empty());
    last.and_then(|name| std::str::from_utf8(name).ok()).unwrap_or_default()
}

/// The path without symlinks, or as it is when that fails.
pub fn real(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

/// The path as JSON can hold it.
pub fn printable(path: &Path) -> PathBuf {
    path.to_string_lossy().into_owned().into()
}

/// The path with its folder resolved, so without `..`, but under its own name.
pub fn tidy(path: &Path) -> PathBuf {
    path.parent()
        .zip(path.file_name())
        .map_or_else(|| path.to_owned(), |(folder, name)| real(folder).join(name))
}
