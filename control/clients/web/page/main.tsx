import '@fontsource/jetbrains-mono/400.css';
import '@fontsource/jetbrains-mono/700.css';
import '@xterm/xterm/css/xterm.css';
import './style/base.css';
import './style/frame.css';
import './style/panes.css';
import './style/dialogs.css';
import { render } from 'preact';
import { App } from './app.js';
import { Link } from './link.js';
import { loadFont } from './terminal/cells.js';

await loadFont();
render(<App link={new Link()} />, document.getElementById('app') as HTMLElement);
