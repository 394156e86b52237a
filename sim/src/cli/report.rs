//! `rdmasim report`

use std::path::PathBuf;

use clap::Args;

use super::{Status, print_json, print_paragraphs, reporter};
use crate::campaign::{self, DEFAULT_OUT};
use crate::error::Error;
use crate::report::text::GuestOutput;
use crate::report::{junit, merged};
use crate::whole_file;

#[derive(Args)]
pub(super) struct ReportArguments {
    /// The shards' `--out` directories, or results files in them
    #[arg(value_name = "PATH", default_value = DEFAULT_OUT)]
    paths: Vec<PathBuf>,
    /// Also write a JUnit XML file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Print one JSON object and nothing else
    #[arg(long)]
    pub(super) json: bool,
}

pub(super) fn report(arguments: &ReportArguments) -> Result<Status, Error> {
    let merged = campaign::merge(&arguments.paths)?;
    let reporter = reporter(&merged.scenario, GuestOutput::Excerpt);
    if let Some(path) = &arguments.junit {
        let xml = junit::document(&merged, &reporter).map_err(Error::cannot("make JUnit XML"))?;
        whole_file::write(path, &xml)?;
    }
    if arguments.json {
        print_json(&merged::json(&merged))?;
    } else {
        print_paragraphs(&merged::text(&merged, &reporter))?;
    }
    Ok(match Status::of(&merged.outcome) {
        Status::Passed if !merged.gaps.is_empty() => Status::NoVerdict,
        status => status,
    })
}
