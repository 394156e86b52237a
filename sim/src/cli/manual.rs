//! `rdmasim man` and `rdmasim completions`, both made from the command line's grammar.

use std::io;

use clap::CommandFactory;
use clap::builder::StyledStr;
use clap_complete::Shell;
use clap_mangen::Man;

use super::arguments::Command;
use super::{Status, print};
use crate::error::Error;

pub(super) fn completions(shell: Shell) -> Result<Status, Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "rdmasim", &mut script);
    print(&String::from_utf8_lossy(&script)).map(|()| Status::Passed)
}

pub(super) fn man() -> Result<Status, Error> {
    let page = page().map_err(Error::cannot("make the manual page"))?;
    print(&String::from_utf8_lossy(&page)).map(|()| Status::Passed)
}

/// One page, with a section for each subcommand.
fn page() -> io::Result<Vec<u8>> {
    let mut command = Command::command().disable_help_subcommand(true);
    command.build();
    let mut page = Vec::new();
    let whole = Man::new(command.clone());
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    whole.render_synopsis_section(&mut page)?;
    command.get_after_help().into_iter().for_each(|notes| add_verbatim(notes, &mut page));
    for subcommand in command.get_subcommands() {
        let (part, mut section) = (Man::new(subcommand.clone()), Vec::new());
        part.render_description_section(&mut section)?;
        add_verbatim(&subcommand.clone().render_usage(), &mut section);
        part.render_options_section(&mut section)?;
        let title = format!(".SH RDMASIM {}", subcommand.get_name().to_uppercase());
        let section = String::from_utf8_lossy(&section).replace(".SH ", ".SS ");
        page.extend(section.replacen(".SS DESCRIPTION", &title, 1).bytes());
        subcommand.get_after_help().into_iter().for_each(|notes| add_verbatim(notes, &mut page));
    }
    Ok(page)
}

fn add_verbatim(text: &StyledStr, page: &mut Vec<u8>) {
    page.extend(format!(".PP\n.nf\n{}\n.fi\n", text.to_string().replace('-', "\\-")).bytes());
}
