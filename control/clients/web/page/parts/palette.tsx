// Any session by its name, its project or the text on its screen, and every command.

import type { JSX } from 'preact';
import { useEffect, useLayoutEffect, useState } from 'preact/hooks';
import { dialog, type Actions } from '../actions.js';
import { callersAmong } from '../attention.js';
import { look } from '../calls.js';
import { commandsFor } from '../commands.js';
import type { Link } from '../link.js';
import type { api, Session } from '../protocol.js';
import { sessionsThatFit, wordsOf } from '../search.js';
import { errand } from '../terminal/screen.js';
import { Dialog, Line, Summary } from './bits.js';

const MOST_SHOWN = 30;
/** With nothing typed, so few sessions leave the commands in view. */
const FIRST_SHOWN = 6;
const SHORTEST_TEXT = 3;
const PAUSE_MS = 150;

interface Entry {
  key: string;
  group: string;
  content: JSX.Element;
  run(): void;
}

/** By session, the last line that has the text. There is none while that is being found out. */
function useLinesWith(link: Link, text: string): Map<string, string> | undefined {
  const [found, setFound] = useState({ text: '', lines: new Map<string, string>() });
  useEffect(() => {
    let isWanted = true;
    const search = async (lines: Map<string, string>): Promise<void> => {
      for (
        let rest: string[] | undefined;
        text.length >= SHORTEST_TEXT && rest?.length !== 0 && isWanted && lines.size < MOST_SHOWN;
      ) {
        const matches: api.Matches = await look(link, 'session.grep', {
          pattern: text,
          fixed: true,
          ignore_case: true,
          sessions: rest,
        });
        for (const session of matches.sessions) lines.set(session.id, session.lines.at(-1)?.text.trim() ?? '');
        rest = matches.rest;
      }
    };
    const lines = new Map<string, string>();
    const finish = (): void => void (isWanted && setFound({ text, lines }));
    const timer = setTimeout(() => void search(lines).then(finish, finish), PAUSE_MS);
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [text]);
  return found.text === text ? found.lines : undefined;
}

export function Palette({
  sessions,
  current,
  actions,
}: {
  sessions: Session[];
  current: Session | undefined;
  actions: Actions;
}): JSX.Element {
  const [query, setQuery] = useState('');
  const [chosenKey, choose] = useState<string>();
  const lines = useLinesWith(actions.link, query.trim());
  const entryOf = (group: string, session: Session, detail?: string): Entry => ({
    key: session.id,
    group,
    content: <Summary session={session} detail={detail} />,
    run() {
      actions.visit(session);
      if (detail) errand.set({ session: session.id, run: (screen) => screen.reveal(query.trim()) });
    },
  });
  const fitting = sessionsThatFit(query, [...new Set([...callersAmong(sessions), ...sessions])]).slice(
    0,
    query ? MOST_SHOWN : FIRST_SHOWN,
  );
  const commands = commandsFor(sessions, current, actions).filter(({ label }) =>
    wordsOf(query).every((word) => wordsOf(label).some((own) => own.startsWith(word))),
  );
  const commandEntries = commands.map((command) => ({
    ...command,
    key: command.label,
    group: 'Commands',
    content: <Line class="command" text={command.label} />,
  }));
  // A command comes first only if its first word has been typed whole, and no session has that in its name.
  const isCommand =
    commands.some(({ label }) => wordsOf(label)[0] === wordsOf(query)[0]) &&
    !fitting[0]?.name.toLowerCase().includes(wordsOf(query)[0] ?? '');
  const sessionEntries = fitting.map((session) => entryOf('Sessions', session));
  const entries: Entry[] = [
    ...(isCommand ? [...commandEntries, ...sessionEntries] : [...sessionEntries, ...commandEntries]),
    ...sessions
      .filter((session) => lines?.has(session.id) && !fitting.includes(session))
      .map((session) => entryOf('On screen', session, lines?.get(session.id))),
  ];
  const at = Math.max(
    0,
    entries.findIndex(({ key }) => key === chosenKey),
  );
  const run = (entry: Entry | undefined): void => {
    if (!entry) return;
    dialog.set(undefined);
    entry.run();
  };
  const handleKey = (event: KeyboardEvent): void => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) choose(entries.at((at + step) % entries.length)?.key);
    else if (event.key === 'Enter' && !event.isComposing) run(entries[at]);
    else return;
    event.preventDefault();
  };
  useLayoutEffect(() => void document.getElementById(`entry-${at}`)?.scrollIntoView({ block: 'nearest' }), [at]);

  return (
    <Dialog title="Search or command" class="palette">
      <input
        data-first
        role="combobox"
        aria-label="A name, a project, text on a screen, or a command"
        placeholder="A name, a project, text on a screen, or a command"
        aria-expanded={entries.length > 0}
        aria-controls="entries"
        aria-activedescendant={entries.length > 0 ? `entry-${at}` : undefined}
        autocapitalize="off"
        autocomplete="off"
        onInput={({ currentTarget }) => (setQuery(currentTarget.value), choose(undefined))}
        onKeyDown={handleKey}
      />
      <div id="entries" role="listbox" aria-label="Results" hidden={entries.length === 0}>
        {entries.map((entry, index) => (
          <div
            key={entry.key}
            id={`entry-${index}`}
            class="row"
            role="option"
            aria-selected={index === at}
            data-group={entry.group === entries[index - 1]?.group ? undefined : entry.group}
            onClick={() => run(entry)}
          >
            {entry.content}
          </div>
        ))}
      </div>
      {entries.length === 0 && <p role="status">{lines ? 'Nothing has that.' : 'Searching the screens…'}</p>}
    </Dialog>
  );
}
