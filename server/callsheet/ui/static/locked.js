// A link or a bookmark lacks the secret path of this browser's login. Only this origin can read where that is kept.

const { root, next } = document.body.dataset;
const login = localStorage.getItem(`login ${root}`);
if (login && next) {
  if (location.pathname.startsWith(login)) localStorage.removeItem(`login ${root}`);
  else location.replace(login + next + location.hash);
}
