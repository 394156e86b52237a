//! Lays the file out by hand, because serde cannot write comments.

use ron::extensions::Extensions;
use ron::ser::PrettyConfig;
use serde::Serialize;

use super::{CheckpointLine, CpuFeatures, DrawLine, ReplayFile};
use crate::document::FORMAT_VERSION;

const INDENT: &str = "    ";

impl ReplayFile {
    /// The text of the file, headed by the shell `command` that replays it.
    pub fn to_ron(&self, command: &str) -> Result<String, ron::Error> {
        let mut fields = vec![
            field("version", &FORMAT_VERSION, 0)?,
            field("seed", &self.draws.seed, 0)?,
            field("failure", &self.failure, 2)?,
            field("trace_hash", &self.trace_hash, 0)?,
            "// What was left to chance. Every draw that is not here is 0.".to_owned(),
            list("draws", self.draw_lines()?),
        ];
        if !self.draws.unlisted.is_empty() {
            fields
                .push("// Kinds with too many draws to list, which come from the seed.".to_owned());
            fields.push(field("unlisted", &self.draws.unlisted, 0)?);
        }
        if self.draws.quiet_sends.is_some() {
            fields
                .push("// The draws begin with the RDMA traffic, after so many sends.".to_owned());
            fields.push(field("quiet_sends", &self.draws.quiet_sends, 0)?);
        }
        fields.extend([
            field("directory", &self.directory, 0)?,
            field("scenario", &self.scenario, 3)?,
            field("fingerprints", &self.fingerprints, 2)?,
        ]);
        if self.cpu != CpuFeatures::default() {
            fields.push(field("cpu", &self.cpu, 1)?);
        }
        fields.extend([
            "// The trace hash along the way, to tell where a replay diverges.".to_owned(),
            list("checkpoints", self.checkpoint_lines()?),
        ]);
        let command = command.replace('\n', "\n// ");
        Ok(format!("// A failing run. To repeat it: {command}\nReplay(\n{})\n", indented(fields)))
    }

    fn draw_lines(&self) -> Result<Vec<String>, ron::Error> {
        let lines = self.draws.listed.iter().map(|draw| {
            let line = DrawLine {
                choice: draw.choice,
                host: self.scenario.host(draw.entity.host).name.clone(),
                object: draw.entity.object,
                ordinal: draw.ordinal,
                value: draw.value,
            };
            Ok(format!("{}, // {}", value(&line, 0)?, draw.choice.describe(draw.value)))
        });
        lines.collect()
    }

    fn checkpoint_lines(&self) -> Result<Vec<String>, ron::Error> {
        let lines = self.checkpoints.iter().map(|checkpoint| {
            let line = CheckpointLine {
                event: checkpoint.event,
                at_ns: checkpoint.time.as_nanos(),
                host: self.scenario.host(checkpoint.host).name.clone(),
                call: checkpoint.call.clone(),
                hash: checkpoint.hash,
            };
            Ok(format!("{},", value(&line, 0)?))
        });
        lines.collect()
    }
}

/// Whatever is nested deeper than `depth` stays on one line.
fn value(value: &impl Serialize, depth: usize) -> Result<String, ron::Error> {
    ron::Options::default()
        .with_default_extension(Extensions::IMPLICIT_SOME)
        .to_string_pretty(value, PrettyConfig::new().depth_limit(depth).indentor(INDENT))
}

fn field(name: &str, content: &impl Serialize, depth: usize) -> Result<String, ron::Error> {
    Ok(format!("{name}: {},", value(content, depth)?))
}

fn list(name: &str, lines: Vec<String>) -> String {
    format!("{name}: [\n{}],", indented(lines))
}

fn indented(blocks: Vec<String>) -> String {
    blocks.iter().flat_map(|block| block.lines()).flat_map(|line| [INDENT, line, "\n"]).collect()
}
