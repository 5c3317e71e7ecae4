"""Words that tool names and people use for the same thing, one group a line."""

GROUPS = [
    line.split()
    for line in """\
create make generate build new
add insert append write put
get fetch retrieve obtain
read open view load show display
search find query lookup look
update edit modify change set
delete remove erase drop clear
save store write export
convert transform turn
run execute launch start
stop kill cancel terminate
send post publish
check verify validate
calculate compute
list enumerate
copy duplicate clone
move rename
merge combine join
analyze analyse analysis
summary summarize summarise overview
image picture photo
audio sound voice speech
folder directory
chart graph plot diagram
url link webpage website
information info details
current now today
latest recent newest
presentation powerpoint ppt pptx slides
spreadsheet excel xlsx sheet
document doc docx
documentation docs manual
email mail
issue ticket bug
event meeting appointment
location place address
route directions navigation
price cost quote
package library dependency
repository repo
database db
settings configuration config""".splitlines()
]
