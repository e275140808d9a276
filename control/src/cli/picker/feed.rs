//! Follows one machine's sessions for the list, on a thread of its own, so that a machine which is down delays nothing.

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use ptykeep_api::name::Name;
use ptykeep_client::api::{self, Code, Error, Launch, Process, Session};
use ptykeep_client::tokio::{Client, Events};
use ptykeep_client::{Need, Notice};
use ptykeep_shared::ids::SessionId;
use tokio::sync::Notify;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::sleep;

use crate::cli::args::CallerArgs;
use crate::cli::context::Context;
use crate::cli::display;

/// Between two looks, so that a burst of events or of output makes one.
const PAUSE: Duration = Duration::from_millis(100);
const RETRY_PAUSE: Duration = Duration::from_secs(5);
/// With more sessions changed than this, all are listed again.
const MOST_FETCHED: usize = 20;

pub enum Action {
    New(Option<Name>, Box<Launch>),
    Close(SessionId),
    /// By default the one that was closed last.
    Undo(Option<SessionId>),
    Rename(SessionId, Name),
    Restart(SessionId, Process),
    Restore(SessionId, Process),
    Sleep(SessionId),
}

pub enum Order {
    Preview(Option<SessionId>),
    Refresh,
    Do(Action),
}

pub enum News {
    All(Vec<Session>),
    Changed(Box<Session>),
    Gone(SessionId),
    Down(String),
    Screen(SessionId, String),
    Started(SessionId),
    /// What an action has come to.
    Said(String),
}

/// The way to the list, which wakes when its pipe has a byte.
#[derive(Clone)]
pub struct Teller {
    pub machine: usize,
    pub news: mpsc::Sender<(usize, News)>,
    pub pipe: Arc<UnixStream>,
}

impl Teller {
    fn tell(&self, news: News) {
        if self.news.send((self.machine, news)).is_ok() {
            let _ = (&*self.pipe).write(&[0]);
        }
    }
}

/// The thread ends when the sender is dropped, and its actions are over.
pub fn start(context: &Context, teller: Teller) -> UnboundedSender<Order> {
    let ((sender, mut orders), client) = (unbounded_channel(), Client::from(context.client.clone()));
    let is_remote: bool = context.ssh.is_some();
    let serve = async move {
        let refresh: Arc<Notify> = Arc::default();
        let following: JoinHandle<()> =
            spawn_local(keep_following(client.clone(), teller.clone(), Arc::clone(&refresh), is_remote));
        let (mut preview, mut actions): (Option<JoinHandle<()>>, Vec<JoinHandle<()>>) = Default::default();
        while let Some(order) = orders.recv().await {
            let (client, teller) = (client.clone(), teller.clone());
            match order {
                Order::Preview(id) => {
                    let next = id.map(|id| spawn_local(async move { _ = follow_screen(&client, &teller, id).await }));
                    std::mem::replace(&mut preview, next).inspect(JoinHandle::abort);
                }
                Order::Refresh => refresh.notify_one(),
                Order::Do(action) => actions.push(spawn_local(async move {
                    teller.tell(act(&client, action).await.unwrap_or_else(|error| News::Said(error.message)));
                })),
            }
        }
        preview.iter().chain([&following]).for_each(JoinHandle::abort);
        for action in actions {
            let _ = action.await;
        }
    };
    std::thread::spawn(|| crate::remote::block_on(serve));
    sender
}

async fn keep_following(client: Client, teller: Teller, refresh: Arc<Notify>, is_remote: bool) {
    loop {
        let Err(error) = follow(&client, &teller, &refresh, is_remote).await;
        teller.tell(News::Down(client.outage().unwrap_or(error.message)));
        sleep(RETRY_PAUSE).await;
    }
}

/// A subscription waits through an outage in silence. The bridge notes one in a file of this machine's.
async fn outage(client: &Client) -> Error {
    loop {
        sleep(RETRY_PAUSE / 5).await;
        if let Some(why) = client.outage() {
            return Code::Unverifiable.error(why);
        }
    }
}

async fn follow(
    client: &Client,
    teller: &Teller,
    refresh: &Notify,
    is_remote: bool,
) -> Result<std::convert::Infallible, Error> {
    let mut events: Events = Events::subscribe(client.clone(), &api::ListEvents::from_now()).await?;
    teller.tell(News::All(client.call(&api::List::default()).await?));
    loop {
        let subject = |notice: Notice| if let Notice::Event(event) = notice { event.session } else { None };
        let first: Option<SessionId> = tokio::select! {
            notice = events.recv() => subject(notice?),
            () = refresh.notified() => None,
            error = outage(client), if is_remote => return Err(error),
        };
        let changed: Option<BTreeSet<SessionId>> =
            [first].into_iter().chain(std::iter::from_fn(|| events.try_recv().map(subject))).collect();
        match changed.filter(|ids| ids.len() <= MOST_FETCHED) {
            None => teller.tell(News::All(client.call_until(&api::List::default(), Need::Reconnect, None).await?)),
            Some(ids) => {
                for id in ids {
                    teller.tell(match client.call_until(&api::Get::new(id), Need::Reconnect, None).await {
                        Err(error) if error.code == Code::NotFound => News::Gone(id),
                        session => News::Changed(Box::new(session?)),
                    });
                }
            }
        }
        sleep(PAUSE).await;
    }
}

/// Reads a session's screen again whenever it has printed. It does not attach, so it counts as no client.
async fn follow_screen(client: &Client, teller: &Teller, id: SessionId) -> Result<(), Error> {
    let mut has_printed: bool = false;
    loop {
        let screen: api::Text = client.call_until(&api::Read::new(id), Need::Reconnect, None).await?;
        teller.tell(News::Screen(id, screen.text));
        if has_printed {
            teller.tell(News::Changed(Box::new(client.call_until(&api::Get::new(id), Need::Reconnect, None).await?)));
        }
        sleep(PAUSE).await;
        let request = api::GetOutput::new(id).since(screen.offset).wait(true);
        if client.call_until(&request, Need::Reconnect, None).await?.bytes.0.is_empty() {
            return Ok(());
        }
        has_printed = true;
    }
}

async fn act(client: &Client, action: Action) -> Result<News, Error> {
    let caller: api::Caller = CallerArgs::default().into();
    Ok(News::Said(match action {
        Action::New(name, launch) => {
            return Ok(News::Started(client.call(&api::New { name, launch: *launch }).await?.id));
        }
        Action::Close(id) => {
            format!("{} is closed; u undoes that", client.call(&api::Close::new(id).caller(caller)).await?.name)
        }
        Action::Undo(id) => {
            format!("{} is back", client.call(&api::Undo { session: id.map(Into::into), caller }).await?.name)
        }
        Action::Rename(id, name) => format!("it is now {}", client.call(&api::Rename::new(id, name)).await?.name),
        Action::Restart(id, process) => {
            let request = api::RestartSession::new(id).process(process);
            format!("{} has been restarted", client.call_until(&request, Need::Command, None).await?.name)
        }
        Action::Restore(id, process) => {
            let request = api::Restore::default().sessions(vec![id.into()]).all_apps(true).process(process);
            let lines: Vec<api::Restored> = client.call_until(&request, Need::Command, None).await?;
            lines.iter().map(|line| format!("{}: {}", line.name, line.reason)).collect()
        }
        Action::Sleep(id) => {
            let session: Session = client.call_until(&api::Sleep::new(id), Need::Command, None).await?;
            format!("{} is {}", session.name, display::state(&session))
        }
    }))
}
