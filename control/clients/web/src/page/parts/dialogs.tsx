import type { ComponentChildren, JSX } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Command, Outcome, Workspace } from '../../protocol.js';
import { KEYS } from '../keys.js';
import { Line } from './line.js';

/** The browser keeps the focus inside, closes it on Escape, and puts the focus back. */
function Dialog({
  title,
  onClose,
  children,
}: {
  title: string;
  onClose: () => void;
  children: ComponentChildren;
}): JSX.Element {
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => element.current?.showModal(), []);
  // The event `close` comes a frame late, when the next key may have opened another dialog.
  const leave = (): void => {
    if (!element.current) return;
    element.current.close();
    onClose();
  };
  return (
    <dialog ref={element} aria-label={title} onCancel={leave} onClose={leave}>
      <h2>{title}</h2>
      {children}
    </dialog>
  );
}

export function KeysDialog({ onClose }: { onClose: () => void }): JSX.Element {
  const keys = {
    'Ctrl \\': 'Leave the terminal, so that these keys work',
    arrows: 'Move among panes and rows',
    ...KEYS,
  };
  return (
    <Dialog title="Keys" onClose={onClose}>
      <dl>
        {Object.entries(keys).map(([key, meaning]) => (
          <div key={key}>
            <dt>
              <kbd>{key}</kbd>
            </dt>
            <dd>{meaning}</dd>
          </div>
        ))}
      </dl>
      <form method="dialog" class="buttons">
        <button class="button">Done</button>
      </form>
    </Dialog>
  );
}

interface NewProps {
  workspaces: Workspace[];
  current: Workspace | undefined;
  run: (command: Command) => Promise<Outcome>;
  onClose: () => void;
}

export function NewDialog({ workspaces, current, run, onClose }: NewProps): JSX.Element {
  const [error, setError] = useState('');
  const [isBusy, setBusy] = useState(false);
  const submit = async (form: HTMLFormElement): Promise<void> => {
    const field = (name: string): string => (new FormData(form).get(name) as string).trim();
    setBusy(true);
    const outcome = await run({
      verb: 'new',
      name: field('name'),
      line: field('line'),
      cwd: field('cwd'),
      workspace: field('workspace'),
    });
    setBusy(false);
    if (outcome.ok) onClose();
    else setError(outcome.text);
  };
  return (
    <Dialog title="New session" onClose={onClose}>
      <form
        autocomplete="off"
        spellcheck={false}
        onSubmit={(event) => {
          event.preventDefault();
          if (!isBusy) void submit(event.currentTarget);
        }}
      >
        <label>
          Name <input name="name" placeholder="optional" />
        </label>
        <label>
          Command <input name="line" placeholder="your login shell" />
        </label>
        <label>
          Directory <input name="cwd" placeholder="~" defaultValue={current?.root ?? ''} />
        </label>
        <label>
          Workspace <input name="workspace" placeholder="default" list="workspaces" defaultValue={current?.name} />
        </label>
        <datalist id="workspaces">
          {workspaces.map(({ name }) => (
            <option key={name} value={name} />
          ))}
        </datalist>
        <Line class="failed" role="alert" text={error} />
        <div class="buttons">
          <button class="button" type="button" onClick={(event) => event.currentTarget.closest('dialog')?.close()}>
            Cancel
          </button>
          <button class="button primary">Start</button>
        </div>
      </form>
    </Dialog>
  );
}
