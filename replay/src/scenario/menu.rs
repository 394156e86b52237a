//! Which faults a scenario's seeds may draw.

use rdmasim_model::{Choice, Class};
use serde::{Deserialize, Serialize};

use super::Scenario;
use crate::document::Step::{Field, Index};
use crate::document::{Mistake, unknown_name};

/// What a seed may do to a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Faults {
    /// An ideal fabric: every draw is 0.
    None,
    /// All that a healthy cluster may do.
    #[default]
    Legal,
    /// Also faults that heal, from which a program must recover.
    Transient,
    /// Also dead links, dead peers and failing calls.
    Harsh,
}

impl Faults {
    /// The lowest level whose seeds draw it.
    fn needed_for(choice: Choice) -> Self {
        match choice.class() {
            Class::Setting | Class::Legal => Self::Legal,
            Class::Transient => Self::Transient,
            Class::Harsh => Self::Harsh,
        }
    }
}

/// The fault of this name, in any case.
pub fn fault_named(name: &str) -> Result<Choice, String> {
    let faults = || Choice::ALL.iter().copied().filter(|choice| choice.is_fault());
    let names = Vec::from_iter(faults().map(|fault| format!("{fault:?}")));
    let found = faults().zip(&names).find(|(_, known)| known.eq_ignore_ascii_case(name));
    found.map(|(fault, _)| fault).ok_or_else(|| unknown_name("fault", name, &names))
}

fn is_named_in(list: &[Choice], choice: Choice) -> bool {
    list.iter().any(|&named| named == choice || Some(named) == choice.mild_form())
}

impl Scenario {
    /// Without a level of its own, it has the lowest that holds all that `only` names.
    pub fn fault_level(&self) -> Faults {
        let named = Choice::ALL.iter().filter(|&&choice| is_named_in(&self.only, choice));
        let needed = named.map(|&choice| Faults::needed_for(choice)).max();
        self.faults.or(needed).unwrap_or_default()
    }

    /// The choices that stay 0, unless the script sets them.
    pub(crate) fn barred_choices(&self) -> impl Iterator<Item = Choice> {
        let level = self.fault_level();
        let is_beyond_menu = move |choice: Choice| {
            Faults::needed_for(choice) > level
                || !self.only.is_empty() && !is_named_in(&self.only, choice)
        };
        Choice::ALL.iter().copied().filter(move |&choice| {
            is_named_in(&self.without, choice) || choice.is_harsh() && is_beyond_menu(choice)
        })
    }

    pub(super) fn check_menu(&self) -> Result<(), Mistake> {
        let level = self.fault_level();
        for (field, list) in [("without", &self.without), ("only", &self.only)] {
            for (index, &choice) in list.iter().enumerate() {
                let needed = Faults::needed_for(choice);
                let problem = match field {
                    _ if !choice.is_fault() => "is no fault".to_owned(),
                    "only" if is_named_in(&self.without, choice) => {
                        "is in `only`, and is also left out by `without`".to_owned()
                    }
                    "only" if needed > level => {
                        format!("is in `only`, and needs the level of faults `{needed:?}`")
                            .to_lowercase()
                    }
                    _ => continue,
                };
                let place = [Field(field), Index(index)];
                return Err(Mistake::new(place, format!("`{choice:?}` {problem}")));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Document;

    fn scenario(fields: &str) -> Result<Scenario, String> {
        let text = format!(r#"(hosts: [(command: ["p"])], {fields})"#);
        Scenario::parse(&Document::new("test", &text)).map_err(|error| error.to_string())
    }

    fn drawn_beyond_legal(fields: &str) -> Vec<Choice> {
        let barred = Vec::from_iter(scenario(fields).unwrap().barred_choices());
        Choice::ALL.iter().copied().filter(|it| it.is_harsh() && !barred.contains(it)).collect()
    }

    #[test]
    fn a_list_names_a_legal_fault_together_with_its_long_form() {
        use Choice::*;
        assert_eq!(drawn_beyond_legal("faults: legal"), []);
        assert_eq!(drawn_beyond_legal("only: [Congestion, QpError]"), [QpError, HeavyCongestion]);
        let without = scenario("faults: harsh, without: [PortPause]").unwrap();
        assert_eq!(Vec::from_iter(without.barred_choices()), [PortPause, PauseStorm]);
        let transient = drawn_beyond_legal("faults: transient");
        assert!(transient.contains(&LinkFlap) && !transient.contains(&HostCrash));
    }

    #[test]
    fn only_sets_the_level_unless_that_is_given() {
        assert_eq!(scenario("only: [LinkFlap]").unwrap().fault_level(), Faults::Transient);
        assert_eq!(scenario("only: [LinkFlap, HostCrash]").unwrap().fault_level(), Faults::Harsh);
        for (fields, problem) in [
            ("faults: transient, only: [HostCrash]", "needs the level of faults `harsh`"),
            ("only: [LinkFlap], without: [LinkFlap]", "also left out"),
            ("without: [Entropy]", "`Entropy` is no fault"),
        ] {
            assert!(scenario(fields).unwrap_err().contains(problem), "{fields}");
        }
    }
}
