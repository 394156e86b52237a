//! A merged campaign as JUnit XML: a test case for each cause of failure and each gap.

use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::causes::grouped;
use super::merged;
use super::text::{Reporter, summary};
use crate::campaign::Merged;
use crate::text::{counted, printable};

struct TestCase {
    name: String,
    /// `failure`, `error` or `system-out`.
    element: &'static str,
    lines: Vec<String>,
}

pub(crate) fn document(merged: &Merged, reporter: &Reporter) -> io::Result<Vec<u8>> {
    let cases = test_cases(merged, reporter);
    let count = |element| cases.iter().filter(|case| case.element == element).count().to_string();
    let counts = [
        ("tests", cases.len().to_string()),
        ("failures", count("failure")),
        ("errors", count("error")),
    ];
    let attributes =
        || counts.iter().map(|(name, n)| (*name, n.as_str())).chain([("name", "rdmasim")]);
    let mut xml = Writer::new_with_indent(Vec::new(), b' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").with_attributes(attributes()).write_inner_content(|xml| {
        let suite = xml.create_element("testsuite").with_attributes(attributes());
        suite.write_inner_content(|xml| cases.iter().try_for_each(|case| case.write(xml))).map(drop)
    })?;
    Ok(xml.into_inner())
}

fn test_cases(merged: &Merged, reporter: &Reporter) -> Vec<TestCase> {
    let outcome = &merged.outcome;
    let totals = outcome.totals;
    let mut cases = Vec::from_iter(grouped(&outcome.failures).iter().map(|group| TestCase {
        name: printable(&format!("seed {}: {}", group[0].seed, group[0].failure.summary)),
        element: "failure",
        lines: merged::cause(group, reporter),
    }));
    let gaps = merged::gaps(merged).into_iter().map(|line| vec![line]);
    for lines in Reporter::no_verdict(outcome, Vec::new()).into_iter().chain(gaps) {
        cases.push(TestCase { name: lines[0].clone(), element: "error", lines });
    }
    let passed = totals.seeds - totals.failed - totals.without_verdict;
    if passed > 0 {
        let lines = [reporter.warnings(outcome).concat(), vec![summary(totals)]].concat();
        cases.push(TestCase {
            name: counted(passed, "passing seed"),
            element: "system-out",
            lines,
        });
    }
    cases
}

impl TestCase {
    fn write(&self, xml: &mut Writer<Vec<u8>>) -> io::Result<()> {
        let names = [("classname", "rdmasim"), ("name", &self.name)];
        let message = (self.element != "system-out").then_some(("message", self.lines[0].as_str()));
        let case =
            xml.create_element("testcase").with_attributes(names).write_inner_content(|xml| {
                let text = self.lines.join("\n");
                let element = xml.create_element(self.element).with_attributes(message);
                element.write_text_content(BytesText::new(&text)).map(drop)
            });
        case.map(drop)
    }
}
