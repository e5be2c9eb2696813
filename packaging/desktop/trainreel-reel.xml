<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-trainreel">
    <comment>Trainreel experiment</comment>
    <sub-class-of type="application/vnd.sqlite3"/>
    <icon name="trainreel"/>
    <glob pattern="*.reel"/>
    <!-- SQLite's application_id -->
    <magic priority="60"><match type="string" offset="68" value="Reel"/></magic>
  </mime-type>
</mime-info>
