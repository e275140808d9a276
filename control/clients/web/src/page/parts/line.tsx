import type { JSX } from 'preact';

interface Props {
  text: string | null | undefined;
  class: string;
  role?: 'status' | 'alert';
}

/** One line of text that comes from elsewhere, and may be empty or too long. */
export function Line({ text, ...attributes }: Props): JSX.Element {
  // Preact would write an empty string to the DOM again at every render.
  const shown = text || undefined;
  return (
    <bdi {...attributes} title={shown}>
      {shown}
    </bdi>
  );
}
