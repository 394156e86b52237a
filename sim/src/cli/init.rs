//! `rdmasim init`

use std::path::PathBuf;

use clap::Args;

use super::{Status, own_name, print};
use crate::error::Error;
use crate::text::shell_command;
use crate::whole_file;

const TEMPLATE: &str = include_str!("scenario.ron");

#[derive(Args)]
pub(super) struct InitArguments {
    /// The file to write; it must not exist
    #[arg(default_value = "scenario.ron")]
    file: PathBuf,
}

pub(super) fn init(InitArguments { file }: &InitArguments) -> Result<Status, Error> {
    whole_file::create(file, TEMPLATE.as_bytes())
        .map_err(Error::cannot(format!("write {file:?}")))?;
    let command = shell_command(&[own_name(), "run", &file.to_string_lossy()]);
    print(&format!("ok: wrote {file:?}; put your programs in it, then run: {command}"))?;
    Ok(Status::Passed)
}
