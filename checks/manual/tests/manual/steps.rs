//! What a page's blocks of code ask for.

use std::ops::Range;

use crate::page::{Block, Page};
use crate::{assert_none, pages};

/// Languages whose blocks are files or excerpts. Any other might hide a command.
const SOURCES: [&str; 6] = ["c", "cmake", "cpp", "mermaid", "python", "toml"];

pub(crate) enum Step<'a> {
    Save { name: &'a str, source: &'a str },
    Run { script: Range<usize>, status: i32, shown: Option<Range<usize>> },
}

pub(crate) fn steps(page: &Page) -> Result<Vec<Step<'_>>, String> {
    let mut steps = Vec::new();
    for block in &page.blocks {
        add(&mut steps, block, &page.text[block.body.clone()])
            .map_err(|why| format!("{}: {why}", page.place(block.body.start)))?;
    }
    Ok(steps)
}

fn add<'a>(steps: &mut Vec<Step<'a>>, block: &Block, body: &'a str) -> Result<(), &'static str> {
    let status = match block.mark.as_deref() {
        None => 0,
        Some(mark) if mark.starts_with("not run: ") => return Ok(()),
        Some(mark) => mark
            .strip_prefix("exit status ")
            .and_then(|status| status.parse().ok())
            .ok_or("a block's mark is `not run: REASON` or `exit status N`")?,
    };
    match (&*block.language, steps.last_mut()) {
        ("sh", _) => steps.push(Step::Run { script: block.body.clone(), status, shown: None }),
        ("text", Some(Step::Run { shown: shown @ None, .. })) => *shown = Some(block.body.clone()),
        // These are doctests.
        ("rust" | "rust,no_run", _) => {}
        (language, _) if SOURCES.contains(&language) => {
            steps.extend(file_name(body).map(|name| Step::Save { name, source: body }));
        }
        _ => return Err("nothing checks this block; if nothing can, mark it `not run: REASON`"),
    }
    Ok(())
}

/// From a first line such as `// kernel.c`.
fn file_name(source: &str) -> Option<&str> {
    let (comment, name) = source.lines().next()?.split_once(' ')?;
    (matches!(comment, "//" | "#") && name.contains('.') && !name.contains(' ')).then_some(name)
}

#[test]
fn every_block_is_checked_or_says_why_not() {
    assert_none(pages().iter().filter_map(|page| steps(page).err()));
}

#[test]
fn a_block_that_would_escape_the_checks_is_refused() {
    let refusal = |text: &str| steps(&Page::parse("page.md".into(), text.into())).err();
    for language in ["console", "bash", "text", "rust,ignore", ""] {
        let block = format!("```{language}\nkfd info\n```\n");
        assert!(refusal(&block).unwrap().starts_with("page.md:2: nothing checks"));
        assert_eq!(refusal(&format!("<!-- not run: needs a GPU -->\n{block}")), None);
        assert!(refusal(&format!("<!-- not run -->\n{block}")).is_some());
        assert!(refusal(&format!("<!-- not run: needs a GPU -->\n\nProse.\n\n{block}")).is_some());
    }
}
