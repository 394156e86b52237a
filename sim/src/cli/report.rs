//! `rdmasim report`

use std::path::PathBuf;

use clap::Args;

use super::run::DEFAULT_OUT;
use super::{Status, own_name, print_json, print_paragraphs};
use crate::campaign;
use crate::error::Error;
use crate::failure::write_whole;
use crate::report::text::{GuestOutput, Reporter};
use crate::report::{junit, merged};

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
    let reporter = Reporter {
        scenario: &merged.scenario,
        rdmasim: &own_name(),
        guest_output: GuestOutput::Excerpt,
    };
    if let Some(path) = &arguments.junit {
        junit::document(&merged, &reporter)
            .and_then(|xml| write_whole(path, &xml))
            .map_err(Error::cannot(format!("write {path:?}")))?;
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
