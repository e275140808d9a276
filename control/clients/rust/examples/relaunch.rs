//! Run it twice: the second run finds the same shell, which still knows how often it was asked.

use std::error::Error;

use ptykeep_client::api::{Attach, Launch};
use ptykeep_client::{Client, Dir, Event, Target, Terminal};

fn main() -> Result<(), Box<dyn Error>> {
    // An app gives the path of the executable that it bundles.
    let client = Client::new(Dir::from_env()?, "ptykeep");
    let request = Attach::to("example/relaunch".parse::<Target>()?).open(Launch::command(["sh"]));
    let mut terminal = Terminal::attach(client, &request, true)?;
    terminal.write(b"runs=$((runs + 1)); printf '<%s of shell %s>\\n' \"run $runs\" $$\r", true);
    let (mut printed, mut ended): (String, bool) = (String::new(), false);
    while !ended {
        terminal.turn(None, |event| match event {
            Event::Output { bytes, .. } => printed += &String::from_utf8_lossy(&bytes),
            Event::Exit(_) | Event::Detached => ended = true,
            _ => {}
        })?;
        if let Some((answer, _)) = printed.split_once("<run ").and_then(|(_, rest)| rest.split_once('>')) {
            println!("run {answer}");
            return Ok(());
        }
    }
    Err("the shell has gone".into())
}
