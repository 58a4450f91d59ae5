//! The places that output goes to.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::host::files;

pub fn print(text: &str) -> io::Result<()> {
    send(anstream::stdout().lock(), text)
}

/// A closed pipe is the reader's choice, and leaves the verdict as it is.
fn send(mut place: impl Write, text: &str) -> io::Result<()> {
    match place.write_all(text.as_bytes()).and_then(|()| place.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// A reader sees the old file or the whole new one, and no colours.
///
/// A link, a device or a pipe is written through, and so is a file that is mounted into a container.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let text = anstream::adapter::strip_str(text).to_string();
    let write_through = || {
        send(files::open_user_output(File::options().write(true).create(true).truncate(true), path)?, &text)
    };
    let existing = fs::symlink_metadata(path).ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return write_through();
    }
    let permissions = existing.map_or(Permissions::from_mode(0o666), |existing| existing.permissions());
    let folder = path.parent().unwrap_or(Path::new("."));
    let Ok(mut draft) = tempfile::Builder::new().permissions(permissions).tempfile_in(folder) else {
        return write_through();
    };
    // Not through `draft`, whose errors name a file that the user never asked for.
    draft.as_file_mut().write_all(text.as_bytes())?;
    draft.persist(path).map(drop).or_else(|_| write_through())
}

/// Does nothing outside GitHub Actions.
pub fn add_to_job_summary(markdown: &str) -> Result<()> {
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) else {
        return Ok(());
    };
    let path = PathBuf::from(path);
    let file = files::open_user_output(File::options().append(true).create(true), &path);
    // The blank line ends whatever block the step wrote before.
    file.and_then(|mut file| file.write_all(format!("\n{markdown}").as_bytes()))
        .with_context(|| format!("cannot add to the job summary in {}", path.display()))
}
