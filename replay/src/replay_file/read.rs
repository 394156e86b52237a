//! Parses the file, and looks up the hosts that it names.

use std::collections::{BTreeMap, BTreeSet};

use rdmasim_model::{Choice, Entity, SimTime};
use serde::Deserialize;

use super::{CheckpointLine, CpuFeatures, DrawLine, Fingerprints, RecordedFailure, ReplayFile};
use crate::document::FileKind;
use crate::document::Step::{Field, Index};
use crate::{Checkpoint, Document, Draw, Draws, FileError, Hash64, Mistake, Scenario};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Replay {
    /// [`Document::parse`] judges it.
    #[serde(rename = "version")]
    _version: u32,
    seed: u64,
    failure: RecordedFailure,
    trace_hash: Hash64,
    draws: Vec<DrawLine>,
    #[serde(default)]
    unlisted: Vec<Choice>,
    #[serde(default)]
    quiet_sends: Option<u32>,
    directory: String,
    scenario: Scenario,
    fingerprints: Fingerprints,
    #[serde(default)]
    cpu: CpuFeatures,
    checkpoints: Vec<CheckpointLine>,
}

impl ReplayFile {
    /// Room for a scenario, and for as many draws of every kind as are ever listed.
    pub const MAX_FILE_MIB: u64 = 64;

    pub fn parse(document: &Document) -> Result<Self, FileError> {
        let replay: Replay = document.parse_as(FileKind::REPLAY)?;
        replay.resolve().map_err(|mistake| document.blame(&mistake))
    }
}

impl Replay {
    fn resolve(self) -> Result<ReplayFile, Mistake> {
        let scenario =
            self.scenario.complete().map_err(|mistake| mistake.within(&[Field("scenario")]))?;
        let hosts: BTreeMap<_, _> =
            scenario.host_ids().map(|id| (scenario.host(id).name.as_str(), id)).collect();
        let find_host = |name: &str, list, index| {
            let place = [Field(list), Index(index), Field("host")];
            hosts.get(name).copied().ok_or_else(|| Mistake::new(place, scenario.unknown_host(name)))
        };

        let mut listed = Vec::new();
        let mut keys = BTreeSet::new();
        for (index, line) in self.draws.into_iter().enumerate() {
            let DrawLine { choice, host, object, ordinal, value } = line;
            let entity = Entity { host: find_host(&host, "draws", index)?, object };
            let draw = Draw { choice, entity, ordinal, value };
            if !keys.insert(draw.key()) || self.unlisted.contains(&choice) {
                return Err(Mistake::new(
                    [Field("draws"), Index(index)],
                    "this draw is given twice",
                ));
            }
            // Setting a value to 0 is as good as deleting its line.
            listed.extend((value != 0).then_some(draw));
        }

        let mut checkpoints = Vec::new();
        for (index, line) in self.checkpoints.into_iter().enumerate() {
            let CheckpointLine { event, at_ns, host, call, hash } = line;
            let host = find_host(&host, "checkpoints", index)?;
            checkpoints.push(Checkpoint {
                event,
                time: SimTime::from_nanos(at_ns),
                host,
                call,
                hash,
            });
        }

        Ok(ReplayFile {
            failure: self.failure,
            trace_hash: self.trace_hash,
            directory: self.directory,
            scenario,
            fingerprints: self.fingerprints,
            cpu: self.cpu,
            draws: Draws {
                seed: self.seed,
                listed,
                unlisted: self.unlisted,
                quiet_sends: self.quiet_sends,
            },
            checkpoints,
        })
    }
}
