//! The overview that all tabs share. The sessions are listed again when something has happened, and never by the clock.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ptykeep_client::api::{Error, List, ListEvents, Liveness, Session, Status};
use ptykeep_client::tokio::{Client, Events};
use ptykeep_client::{Dir, Need, SessionId};
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::time::sleep;

/// A burst of events costs a listing this often.
const BURST: Duration = Duration::from_millis(50);
/// Output changes titles, directories and last lines, of which no event tells. It costs a listing this often.
const ACTIVITY: Duration = Duration::from_secs(2);
const LIST_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(1);

pub struct Overview {
    pub sessions: Arc<Vec<Session>>,
    pub listed_at: Instant,
    pub status: Status,
}

fn answers(status: &Status) -> bool {
    status.control.as_ref().is_some_and(|control| control.answering)
}

impl Overview {
    /// An attach would start a control that was stopped, and keep a closed session from being reaped.
    pub fn can_watch(&self, id: SessionId) -> bool {
        let is_there = |it: &Session| it.id == id && !it.closed && it.liveness != Liveness::Unverifiable;
        answers(&self.status) && self.sessions.iter().any(is_there)
    }
}

enum Wish {
    /// Only if the daemons' status has changed.
    Check,
    /// The sender is dropped when that is done.
    List(Option<oneshot::Sender<()>>),
}

#[derive(Clone)]
pub struct Board {
    /// There is none before the first listing.
    overview: watch::Sender<Option<Overview>>,
    wishes: mpsc::UnboundedSender<Wish>,
    activity: Arc<Notify>,
}

impl Board {
    pub fn start(client: Client, dir: Dir) -> Board {
        let (sender, wishes) = mpsc::unbounded_channel();
        let board: Board = Board { overview: watch::Sender::new(None), wishes: sender, activity: Arc::default() };
        tokio::spawn(board.clone().grant(wishes, client.clone(), dir));
        tokio::spawn(board.clone().keep_following(client));
        tokio::spawn(board.clone().follow_activity());
        board
    }

    pub fn subscribe(&self) -> watch::Receiver<Option<Overview>> {
        self.overview.subscribe()
    }

    /// No event tells of a daemon that hangs or has been stopped.
    pub fn check(&self) {
        let _ = self.wishes.send(Wish::Check);
    }

    pub fn refresh_soon(&self) {
        if self.overview.receiver_count() > 0 {
            let _ = self.wishes.send(Wish::List(None));
        }
    }

    /// Returns after a listing that began after this call.
    pub async fn refresh(&self) {
        let (done, is_done) = oneshot::channel();
        let _ = self.wishes.send(Wish::List(Some(done)));
        let _ = is_done.await;
    }

    pub fn note_activity(&self) {
        self.activity.notify_one();
    }

    async fn follow_activity(self) {
        loop {
            self.activity.notified().await;
            sleep(ACTIVITY).await;
            self.refresh_soon();
        }
    }

    async fn follow(&self, client: &Client) -> Result<Infallible, Error> {
        // A subscription would start a control that was stopped.
        client.call_until(&ListEvents::from_now(), Need::Reconnect, None).await?;
        let mut events: Events = Events::subscribe(client.clone(), &ListEvents::from_now()).await?;
        loop {
            self.refresh_soon();
            events.recv().await?;
        }
    }

    async fn keep_following(self, client: Client) {
        loop {
            let _ = self.follow(&client).await;
            sleep(RETRY).await;
        }
    }

    /// Callers share a listing, and listings never overlap.
    async fn grant(self, mut wishes: mpsc::UnboundedReceiver<Wish>, client: Client, dir: Dir) {
        let (mut granted, mut is_due): (Vec<Wish>, bool) = (Vec::new(), true);
        while wishes.recv_many(&mut granted, usize::MAX).await > 0 {
            let dir: Dir = dir.clone();
            let status: Status =
                tokio::task::spawn_blocking(move || ptykeep_client::status(&dir)).await.unwrap_or_default();
            let json = |status: &Status| serde_json::to_string(status).ok();
            is_due |= granted.iter().any(|wish| matches!(wish, Wish::List(_)))
                || self.overview.borrow().as_ref().is_none_or(|last| json(&last.status) != json(&status));
            if is_due {
                let mut listed: Option<Vec<Session>> = None;
                if answers(&status) {
                    let deadline: Option<Instant> = Some(Instant::now() + LIST_TIMEOUT);
                    listed = client.call_until(&List::default().all(true), Need::Reconnect, deadline).await.ok();
                }
                is_due = answers(&status) && listed.is_none();
                self.publish(listed, status);
            }
            for wish in granted.drain(..) {
                if let Wish::List(Some(done)) = wish {
                    let _ = done.send(());
                }
            }
            sleep(BURST).await;
        }
    }

    fn publish(&self, listed: Option<Vec<Session>>, status: Status) {
        self.overview.send_modify(|overview| {
            *overview = Some(match (listed, overview.take()) {
                (None, Some(last)) => Overview { status, ..last },
                (listed, _) => {
                    Overview { sessions: Arc::new(listed.unwrap_or_default()), listed_at: Instant::now(), status }
                }
            });
        });
    }
}
