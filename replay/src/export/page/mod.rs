//! A timeline in one HTML file. `page.html` says where its style, data and scripts go.

mod data;

use crate::explain::Explanation;
use crate::journal::Journal;

const SCRIPTS: [&str; 8] = [
    include_str!("run.js"),
    include_str!("layout.js"),
    include_str!("view.js"),
    include_str!("labels.js"),
    include_str!("sheet.js"),
    include_str!("draw.js"),
    include_str!("panels.js"),
    include_str!("controls.js"),
];

pub fn page(journal: &Journal, explanation: &Explanation) -> String {
    // Without a `<`, no text of a guest's can end the element or begin a comment in it.
    let data = data::of(journal, explanation).to_string().replace('<', "\\u003c");
    // The data goes in last, so that nothing in it is taken for a placeholder.
    include_str!("page.html")
        .replacen("/* STYLE */", include_str!("page.css"), 1)
        .replacen("/* SCRIPTS */", &SCRIPTS.join("\n"), 1)
        .replacen("/* DATA */", &data, 1)
}
