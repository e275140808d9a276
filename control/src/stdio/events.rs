//! Subscriptions. The log is asked for more only when the caller has read, so a slow one meets a gap and costs nothing.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use ptykeep_client::Notice;
use ptykeep_client::api::{self, Done, Error, EventNotice, EventsEnded, EventsGap, Subscription};
use ptykeep_client::tokio::{Client, Events};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use super::pipes::{Output, notification};
use super::streams::{Streams, Ticket};

pub struct Subscriber {
    ticket: Ticket,
    events: Events,
}

fn line(subscription: u64, notice: Notice) -> String {
    match notice {
        Notice::Event(event) => notification(&EventNotice { subscription, event: *event }),
        _ => notification(&EventsGap { subscription }),
    }
}

pub struct Subscriptions {
    client: Client,
    output: Rc<Output>,
    tasks: RefCell<HashMap<u64, AbortHandle>>,
}

impl Subscriptions {
    pub fn new(client: Client, output: Rc<Output>) -> Rc<Subscriptions> {
        Rc::new(Subscriptions { client, output, tasks: RefCell::default() })
    }

    /// Nothing is written until the subscriber is given to [`Subscriptions::begin`].
    pub async fn subscribe(
        &self,
        params: api::Subscribe,
        streams: &Streams,
    ) -> Result<(Subscription, Subscriber), Error> {
        let ticket = streams.open()?;
        let api::Subscribe { since, app, session, types } = params;
        let request = api::ListEvents { since: since.unwrap_or(u64::MAX), app, session, types, wait: false };
        let events = Events::subscribe(self.client.clone(), &request).await?;
        Ok((Subscription { subscription: ticket.number, since: events.since() }, Subscriber { ticket, events }))
    }

    pub fn unsubscribe(&self, params: api::Unsubscribe) -> Result<Done, Error> {
        let missing = || api::Code::NotFound.error(format!("there is no subscription {}", params.subscription));
        self.tasks.borrow_mut().remove(&params.subscription).ok_or_else(missing)?.abort();
        Ok(Done {})
    }

    /// The receiver is closed once the events that were there already have been written.
    pub fn begin(self: &Rc<Self>, subscriber: Subscriber) -> oneshot::Receiver<()> {
        let Subscriber { ticket, mut events } = subscriber;
        let subscription = ticket.number;
        let (all, (backlog, written)) = (Rc::clone(self), oneshot::channel::<()>());
        let task = tokio::task::spawn_local(async move {
            while let Some(notice) = events.try_recv() {
                all.output.say(line(subscription, notice)).await;
            }
            drop(backlog);
            let error = loop {
                match events.recv().await {
                    Ok(notice) => all.output.say(line(subscription, notice)).await,
                    Err(error) => break error,
                }
            };
            all.output.say(notification(&EventsEnded { subscription, error })).await;
            all.tasks.borrow_mut().remove(&subscription);
            drop(ticket);
        });
        self.tasks.borrow_mut().insert(subscription, task.abort_handle());
        written
    }
}
