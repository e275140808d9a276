//! ptykeep beside one session that misbehaves or is busy, against the same instance just before that began.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use ptykeep_drill::rig::command::{capture, quoted};
use ptykeep_shared::dir::Dir;
use serde_json::{Value, json};

use crate::figures::{ALONE, Id, PTYKEEP, quantile};
use crate::keeper::{Keeper, Kind};
use crate::mount::FuseMount;
use crate::run::{QUIET, Run};
use crate::session::Session;
use crate::terminal::Terminal;
use crate::usage;
use crate::wait::{self, WAIT_TIMEOUT, ms, ms_since};

/// How often a command is timed for one sample.
const TRIES: usize = 9;
const RUNAWAY: &str = r#"while True: print("\033[H\033[2Jcount")"#;
const RUNAWAY_SIZE: (u16, u16) = (200, 50);
/// How long the runaway prints before anything is timed, so that control has fallen behind if it ever does.
const HEAD_START: Duration = ms(2000);
/// How long control's CPU time is added up for one sample.
const WATCH: Duration = ms(3000);

/// Gives each round a new instance of ptykeep, until one fails or is skipped.
pub fn each_round(run: &Run, round: fn(&Run, &mut Keeper) -> anyhow::Result<()>) -> anyhow::Result<()> {
    for _ in 0..run.rounds {
        let outcome: Option<()> = run.attempt(Kind::Ptykeep, || round(run, &mut run.boot(Kind::Ptykeep, None)?));
        run.clear()?;
        if outcome.is_none() || run.is_skipped() {
            break;
        }
    }
    Ok(())
}

/// Milliseconds from starting a client until it shows the text.
fn time_attach(keeper: &mut Keeper, session: &Session, text: &str) -> anyhow::Result<f64> {
    let began: Instant = Instant::now();
    let mut terminal: Terminal = keeper.attach(&session.name)?;
    terminal.expect(text)?;
    let took: f64 = ms_since(began);
    terminal.close();
    Ok(took)
}

/// A quiet session, and a neighbour that will misbehave.
struct Pair {
    quiet: Session,
    neighbour: Session,
}

/// The milliseconds of each try.
#[derive(Default)]
struct Times {
    list: Vec<f64>,
    attach: Vec<f64>,
}

impl Pair {
    fn start(keeper: &mut Keeper) -> anyhow::Result<Pair> {
        let pair: Pair = Pair { quiet: Session::start(keeper, 0)?, neighbour: Session::start(keeper, 1)? };
        pair.quiet.complete("echo PAINTED")?;
        usage::settle(&keeper.daemons()?);
        Ok(pair)
    }

    /// Times `ls`, and `attach` to the quiet session. `prepare` runs before each try.
    fn time(&self, keeper: &mut Keeper, prepare: impl Fn() -> anyhow::Result<()>) -> anyhow::Result<Times> {
        let mut times: Times = Times::default();
        for _ in 0..TRIES {
            prepare()?;
            wait::pause(ms(50));
            times.list.extend(keeper.list(2)?);
            times.attach.push(time_attach(keeper, &self.quiet, "PAINTED")?);
        }
        Ok(times)
    }
}

pub fn runaway(run: &Run, keeper: &mut Keeper) -> anyhow::Result<()> {
    if !capture(keeper.command("python3").arg("--version"), WAIT_TIMEOUT).is_ok_and(|said| said.status.success()) {
        run.skip("python3 cannot be run".to_owned());
        return Ok(());
    }
    keeper.size = RUNAWAY_SIZE;
    let pair: Pair = Pair::start(keeper)?;
    let alone: Times = pair.time(keeper, || Ok(()))?;
    pair.neighbour.send(&format!("python3 -c {}; echo >\"$out\"", quoted(RUNAWAY)))?;
    let has_printed =
        || keeper.json(&["show", &pair.neighbour.name]).is_ok_and(|(_, it)| it["offset"].as_u64() > Some(0));
    wait::until("the runaway's output", ms(10), has_printed)?;
    wait::pause(HEAD_START);
    let beside: Times = pair.time(keeper, || Ok(()))?;
    for (subject, times) in [(ALONE, alone), (PTYKEEP, beside)] {
        run.record(Id::RunawayList, subject, quantile(&times.list, 0.5));
        run.record(Id::RunawayAttach, subject, quantile(&times.attach, 0.5));
    }
    run.record(Id::RunawayOwnAttach, PTYKEEP, time_attach(keeper, &pair.neighbour, "count")?);
    run.record(Id::RunawayOwnRead, PTYKEEP, keeper.run(&["read", &pair.neighbour.name])?.0);
    ensure!(pair.neighbour.written() == 0, "the runaway program has ended");
    Ok(())
}

pub fn hung_mount(run: &Run, keeper: &mut Keeper) -> anyhow::Result<()> {
    let mount: FuseMount = match FuseMount::new(&keeper.installation) {
        Ok(mount) => mount,
        Err(error) => {
            run.skip(format!("FUSE cannot be mounted here: {error:#}"));
            return Ok(());
        }
    };
    let pair: Pair = Pair::start(keeper)?;
    pair.neighbour.complete(&format!("cd {}", quoted(mount.folder())))?;
    // Control looks at a shell's directory again only if it has run. This one also reports it, as at a prompt,
    // by a path that control has to look up.
    let prompt = || pair.neighbour.complete(r#"printf '\033]7;file://%s/../sub\007' "$PWD""#);
    // Control remembers the paths that it has looked up. A new one has to ask the mount again.
    let mut restart_and_time = || -> anyhow::Result<Times> {
        keeper.run(&["control", "restart"])?;
        pair.time(keeper, prompt)
    };
    let alone: Times = restart_and_time()?;
    mount.hang()?;
    let beside: Times = restart_and_time()?;
    for (subject, times) in [(ALONE, alone), (PTYKEEP, beside)] {
        run.record(Id::MountList, subject, quantile(&times.list, 0.5));
        run.record(Id::MountSlowestList, subject, quantile(&times.list, 1.0));
        run.record(Id::MountAttach, subject, quantile(&times.attach, 0.5));
    }
    Ok(())
}

/// Control's CPU time, in milliseconds a second, once it has finished the work that it put off.
fn cpu_share(control: u32) -> f64 {
    wait::pause(QUIET);
    let (before, began): (Duration, Instant) = (usage::cpu_time(&[control]), Instant::now());
    wait::pause(WATCH);
    usage::cpu_time(&[control]).saturating_sub(before).as_secs_f64() * 1e3 / began.elapsed().as_secs_f64()
}

pub fn waits(run: &Run, keeper: &mut Keeper) -> anyhow::Result<()> {
    let count: usize = run.sizes.sessions;
    let silent: Vec<Session> = (0..count).map(|number| Session::start(keeper, number)).collect::<Result<_, _>>()?;
    Session::start(keeper, count)?.send("while :; do echo line; sleep 0.02; done")?;
    let [control, _]: [u32; 2] = keeper.daemons()?;
    run.record(Id::WaitsCpu, ALONE, cpu_share(control));

    // One connection carries all the waits. The client library would need a thread for each.
    let path: PathBuf = Dir::at(&keeper.installation.dir)?.control_socket();
    let socket: UnixStream = UnixStream::connect(&path).with_context(|| format!("cannot use {}", path.display()))?;
    socket.set_read_timeout(Some(WAIT_TIMEOUT))?;
    for (id, session) in silent.iter().enumerate() {
        let params: Value = json!({"session": session.name, "until": {"text": "WOKEN"}});
        writeln!(&socket, "{}", json!({"jsonrpc": "2.0", "id": id, "method": "session.wait", "params": params}))?;
    }
    let with_waits: f64 = cpu_share(control);

    // If the last wait is the first to be answered, they were all under way.
    silent[count - 1].send("echo WOKEN")?;
    let mut line: String = String::new();
    BufReader::new(&socket).read_line(&mut line).context("a wait was not answered")?;
    let answer: Value = serde_json::from_str(&line)?;
    ensure!(answer["id"] == count - 1 && answer["result"]["happened"] == true, "a wait has ended early: {answer}");
    run.record(Id::WaitsCpu, PTYKEEP, with_waits);
    Ok(())
}
