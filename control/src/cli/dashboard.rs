//! `dashboard`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context as _;
use clap::Args;
use ptykeep_client::api::{Code, Error, GetStatus, Process};
use ptykeep_dashboard::{Listener, Options, Origin, Page, Surroundings, Token};
use ptykeep_shared::bytes::Bytes;
use serde_json::json;

use super::context::{Context, warn};
use crate::config::Config;

const NO_PAGE: &str = "this build has no dashboard page, as npm was not at hand or it is no release build. Install the archive or the \
    Debian package, or run `cargo install` again with Node 20.19 or later";

#[derive(Args)]
pub struct DashboardArgs {
    /// On 127.0.0.1; 0 takes any that is free
    #[arg(long, value_name = "N", default_value_t = 7870)]
    port: u16,
    /// A further address under which it is reached: https://NAME of a proxy, or http://localhost:PORT of a tunnel
    #[arg(long, value_name = "URL")]
    origin: Vec<Origin>,
    /// Only make all earlier links useless, in open tabs too, and print the new one
    #[arg(long)]
    revoke: bool,
    /// Serve this build of the page, and not the one inside
    #[arg(long, value_name = "FOLDER")]
    page: Option<PathBuf>,
    /// Print the notices of the packages in the page
    #[arg(long, hide = true)]
    licences: bool,
}

fn print_links(context: &Context, token: &Token, port: u16, origins: &[Origin]) -> anyhow::Result<()> {
    let links: Vec<String> = Origin::own(port)[..1].iter().chain(origins).map(|origin| token.link(origin)).collect();
    context.print(&json!({"link": links[0], "links": links}), |_| links.join("\n"))
}

fn surroundings(config: &Config) -> Surroundings {
    let text = |path: Option<PathBuf>| path.map_or("/".to_owned(), |path| path.to_string_lossy().into_owned());
    let path: std::ffi::OsString = std::env::var_os("PATH").unwrap_or_default();
    let is_installed = |program: &String| std::env::split_paths(&path).any(|folder| folder.join(program).is_file());
    Surroundings {
        home: text(std::env::home_dir()),
        cwd: text(crate::caller::here()),
        shell: std::env::var("SHELL").unwrap_or_else(|_| "/bin/sh".to_owned()),
        agents: config
            .agents
            .iter()
            .filter(|(_, kind)| kind.start.words().first().is_some_and(is_installed))
            .map(|(name, _)| name.clone())
            .collect(),
    }
}

pub fn dashboard(context: &mut Context, args: DashboardArgs) -> anyhow::Result<()> {
    let missing: Error = match &args.page {
        Some(folder) => Code::BadInput.error(format!("{} has no built page", folder.display())),
        None => Code::Unsupported.error(NO_PAGE),
    };
    let page: Page = args.page.map_or(Page::BuiltIn, Page::Folder);
    if args.licences {
        return Ok(io::stdout().write_all(&page.file(Page::LICENCES).ok_or(missing)?)?);
    }
    context.dir.prepare()?;
    let kept: Option<Token> = Token::read(&context.dir).filter(|_| !args.revoke);
    let token: Token =
        kept.map_or_else(|| Token::renew(&context.dir), Ok).context("cannot store the dashboard's token")?;
    if args.revoke {
        return print_links(context, &token, args.port, &args.origin);
    }
    page.file(Page::INDEX).ok_or(missing)?;
    // From here on, only what a user does starts a control that was stopped.
    context.client.call(&GetStatus::default())?;
    let mut process: Process = Process { erase: None, ..crate::caller::process() };
    process.env.extend(
        [("TERM", "xterm-256color"), ("COLORTERM", "truecolor")]
            .map(|(name, value)| (name.to_owned(), Bytes(value.into()))),
    );
    crate::remote::block_on(async {
        let taken = |error: io::Error| {
            Code::Conflict.error(format!("cannot listen on port {}: {error}. Give another with --port", args.port))
        };
        let Some(listener) = Listener::bind(&context.dir, args.port).await.map_err(taken)? else {
            warn("this dashboard runs already, with the options that it was started with");
            return print_links(context, &token, args.port, &[]);
        };
        print_links(context, &token, listener.port, &args.origin)?;
        let (client, dir) = (context.client.clone().into(), context.dir.clone());
        let surroundings: Surroundings = surroundings(&Config::read_or_last_good(&dir).0);
        Ok(listener.serve(Options { client, dir, page, origins: args.origin, process, surroundings }).await?)
    })?
}
