# Requests for benchmarks/packs.py, model-labelled: one for each of a random sample (seed 20) of
# 140 of Gitea's operations and 36 of the MCP servers' tools, dealt in turn into two sets.
# The phrases and weights of packs were tuned on `tuning`. Do not tune on `test`.
tuning:
  gitea_repoPushMirrorSync: push ada/site out to its mirrors right now
  gitea_userCreateOAuth2Application: register a new OAuth app called dashboard for me
  gitea_userListKeys: which SSH keys does bob have
  gitea_issueGetIssue: show me issue 42 in ada/site
  gitea_repoGetRawFile: fetch the raw README.md from the ada/site repo
  gitea_deleteOrgVariable: get rid of the REGION variable in the acme organization
  gitea_listLabelTemplates: what label templates are there
  gitea_getRepoVariablesList: which variables are set on the repo ada/site
  gitea_orgListActivityFeeds: what has been happening lately in the acme org
  gitea_adminSearchUsers: as admin, find the accounts that are restricted
  gitea_getArtifact: details of build artifact 17 in ada/site
  gitea_repoApplyDiffPatch: apply this patch to ada/site
  gitea_organizationListBlocks: who has the acme organization blocked
  gitea_issueCreateIssue: open an issue in ada/site saying that the login page is broken
  gitea_linkPackage: connect the npm package widgets to the repo site
  gitea_repoListKeys: show the deploy keys of ada/site
  gitea_listLicenseTemplates: which licenses can I pick from
  gitea_deleteAdminRunner: remove the instance-wide runner 4
  gitea_repoDeleteBranchProtection: take the protection off main in ada/site
  gitea_repoCreateHook: add a webhook to the repo ada/site that posts to our chat
  gitea_createFork: make me a fork of acme/api
  gitea_userListGPGKeys: what GPG keys has carol uploaded
  gitea_adminCreatePublicKey: add this SSH key to bob's account for him
  gitea_deleteArtifact: throw away artifact 9 from ada/site
  gitea_getVersion: which version of Gitea are we on
  gitea_repoListReleases: what releases does acme/api have
  gitea_issueListIssueDependencies: what is blocking issue 12 in ada/site
  gitea_repoListPushMirrors: where is ada/site mirrored to
  gitea_getRepoRunner: tell me about runner 3 of the repo ada/site
  gitea_downloadArtifact: download artifact 17 of ada/site as a zip
  gitea_issueGetIssueReactions: how did people react to issue 8 in acme/api
  gitea_issueDeleteStopWatch: discard my running timer on issue 5
  gitea_userCurrentListGPGKeys: show my GPG keys
  gitea_adminEditHook: change the URL of system webhook 2
  gitea_repoGetRepoPermissions: what is bob allowed to do in ada/site
  gitea_issueRemoveLabel: take the bug label off issue 7
  gitea_getGeneralUISettings: what are the server's UI settings
  gitea_repoGetReviewers: who can I ask for a review in acme/api
  gitea_repoGetFileContents: get the contents and metadata of a.py and b.py in ada/site
  gitea_organizationCheckUserBlock: is mallory blocked from the acme org
  gitea_repoGetRawFileOrLFS: get the LFS file model.bin from ada/site
  gitea_repoDownloadPullDiffOrPatch: show the diff of PR 31 in acme/api
  gitea_getOrgWorkflowJobs: list the CI jobs across the acme organization
  gitea_userCurrentListStarred: which repos have I starred
  gitea_generateRepo: start a new repo called blog from the acme/starter template
  gitea_userGetOauth2Application: what OAuth apps do I have
  gitea_orgListTeamMembers: who is on team 3
  gitea_issueDeleteIssueAttachment: remove the screenshot attached to issue 14
  gitea_repoGetIssueConfig: how are issues configured for ada/site
  gitea_userCurrentPostKey: add my new SSH key
  gitea_orgListUserOrgs: which organizations does bob belong to
  gitea_repoListStatusesByRef: show the status checks on the main branch of acme/api
  gitea_deleteUserVariable: drop my personal variable EDITOR
  gitea_ActionsDispatchWorkflow: trigger the deploy.yml workflow on main in ada/site
  gitea_issueUnlockIssue: unlock the conversation on issue 19
  gitea_orgGetTeam: give me the details of team 6
  gitea_repoDeletePullReview: remove review 4 from PR 22
  gitea_repoListAllGitRefs: list every git ref in ada/site
  gitea_userCreateHook: set up a webhook on my own account
  gitea_repoEdit: make the repo ada/site private
  gitea_userUnblockUser: I want to unblock dave
  gitea_updateUserSettings: change my profile's language to French
  gitea_userCurrentPutStar: give acme/api a star
  gitea_userCreateToken: generate an API token named ci for ada
  gitea_createOrgVariable: add a variable REGION=eu to the acme organization
  gitea_adminCronRun: kick off the cron task update_mirrors
  gitea_repoListTagProtection: which tags are protected in acme/api
  gitea_repoDelete: wipe out the repo ada/old-site for good
  gitea_repoListActionsSecrets: what secrets are set up for ada/site
  gitea_activitypubPersonInbox: deliver this ActivityPub message to user 2's inbox
  files_read_file: read the file notes.txt
  time_get_current_time: what time is it in Tokyo
  git_git_commit: commit my changes with the message fix typo
  files_search_files: find all the .csv files under /data
  memory_delete_relations: forget that Ada works for Acme in the knowledge graph
  memory_create_relations: record in the graph that Ada is related to Acme as its founder
  memory_delete_entities: remove the entity Bob from memory
  files_list_allowed_directories: which folders are you allowed to look in
  memory_delete_observations: drop the observation that Bob likes tea
  files_edit_file: replace foo with bar in config.txt
  git_git_branch: what branches are in my local checkout
  git_git_create_branch: start a local git branch called fix-login
  files_read_multiple_files: show me both a.txt and b.txt
  memory_read_graph: dump everything in the knowledge graph
  files_read_text_file: print the first ten lines of /data/log.txt
  git_git_diff_unstaged: what have I changed but not staged yet
  git_git_diff_staged: what is staged right now
  files_list_directory: what is in the folder /data/reports
test:
  gitea_repoListPullRequests: what PRs are open on acme/api
  gitea_updateRepoSecret: set the secret DEPLOY_KEY on the repo ada/site
  gitea_getOrgRunners: which runners does the acme organization have
  gitea_repoListGitHooks: show the server-side git hooks of ada/site
  gitea_userGet: look up the user bob
  gitea_userListFollowers: who follows carol
  gitea_repoEditWikiPage: change the Setup page in the wiki of ada/site
  gitea_adminAddUserBadges: award bob the contributor badge
  gitea_orgIsPublicMember: is bob publicly shown as a member of acme
  gitea_deletePackage: remove version 1.2.0 of the npm package widgets
  gitea_listAdminWorkflowJobs: show the workflow jobs on the whole server
  gitea_repoGetAssignees: who can I assign issues to in acme/api
  gitea_userListActivityFeeds: what has bob been up to recently
  gitea_issueAddTime: log two hours on issue 12 in ada/site
  gitea_repoGetPullRequestCommits: which commits are in PR 31
  gitea_listPackages: what packages has acme published
  gitea_orgListTeamMember: is carol on team 3
  gitea_repoGetPullRequestFiles: which files does pull request 8 touch
  gitea_userCurrentDeleteSubscription: stop watching acme/api
  gitea_orgIsMember: does dave belong to the acme org
  gitea_issueCreateComment: reply on issue 4 that we are looking into it
  gitea_issueEditIssueAttachment: rename the attachment on issue 14 to trace.log
  gitea_issueCheckSubscription: am I subscribed to issue 9 in ada/site
  gitea_createOrgRepo: make a new repo called docs under the acme organization
  gitea_issueGetComment: show me comment 215 in ada/site
  gitea_updateOrgVariable: change the acme org's variable REGION to us
  gitea_issueSearchIssues: find issues that mention timeouts in any repo
  gitea_issueGetComments: what have people said on issue 42
  gitea_repoGetPullRequestByBaseHead: find the PR from fix-login into main
  gitea_activitypubPerson: fetch the ActivityPub actor of user 2
  gitea_repoListTags: what tags does acme/api have
  gitea_issueDeleteComment: get rid of comment 88 in ada/site
  gitea_issueDeleteTime: remove time entry 3 from issue 12
  gitea_GetBlob: fetch the blob 9fceb02 from ada/site
  gitea_repoGetLicenses: what license is acme/api under
  gitea_issueListIssueAttachments: what files are attached to issue 14
  gitea_userCurrentDeleteGPGKey: delete my GPG key 2
  gitea_userDeleteAccessToken: revoke ada's token named ci
  gitea_repoPullRequestIsMerged: did PR 22 get merged
  gitea_getOrgVariable: what is the value of REGION in the acme organization
  gitea_issueGetMilestonesList: which milestones are still open in ada/site
  gitea_orgListTeamRepos: which repositories can team 3 work on
  gitea_getRepoRunners: what runners are registered for the repo ada/site
  gitea_userBlockUser: block mallory
  gitea_userCurrentCheckFollowing: do I follow bob
  gitea_userGetHeatmapData: show carol's contribution heatmap
  gitea_notifyGetRepoList: any notifications for me in acme/api
  gitea_downloadActionsRunJobLogs: get me the logs of CI job 77 in ada/site
  gitea_adminDeleteUserBadges: take the contributor badge away from bob
  gitea_getWorkflowRuns: show the recent workflow runs of ada/site
  gitea_getSigningKeySSH: what is the server's default SSH signing key
  gitea_userCurrentListRepos: list my repositories
  gitea_issuePostIssueReaction: give issue 8 a thumbs up
  gitea_repoGetSingleCommit: show commit 3f2a1c in the acme/api repo
  gitea_repoListCollaborators: who collaborates on ada/site
  gitea_renameOrg: change the name of the acme org to acme-labs
  gitea_adminDeleteUserPublicKey: remove SSH key 5 from bob's account
  gitea_repoSigningKeySSH: which SSH key signs the commits of the repo ada/site
  gitea_rejectRepoTransfer: decline the transfer of bob/tools
  gitea_listPackageVersions: which versions of the package widgets exist
  gitea_adminSearchEmails: find the email addresses that end in example.com
  gitea_deleteRepoVariable: remove the variable STAGE from the repo ada/site
  gitea_repoListActivityFeeds: what happened recently in the ada/site repo
  gitea_repoGetReleaseByTag: show the release tagged v2.1 of acme/api
  gitea_issueReplaceLabels: swap all the labels on issue 7 for bug and urgent
  gitea_userListBlocks: who have I blocked
  gitea_updateUserVariable: set my own variable EDITOR to vim instead
  gitea_repoCreateTag: tag main as v1.4 in ada/site
  gitea_repoSubmitPullReview: send off my pending review on PR 22
  gitea_repoDeleteHook: remove webhook 6 from the repo ada/site
  git_git_diff: how does my checkout differ from the main branch
  memory_add_observations: note about the entity Bob that he likes tea
  files_list_directory_with_sizes: how big is each file in /data
  files_get_file_info: when was report.pdf last modified
  files_move_file: rename draft.txt to final.txt
  memory_create_entities: add a person called Grace to the knowledge graph
  files_read_media_file: load the image logo.png
  memory_open_nodes: pull up the nodes Ada and Acme
  git_git_log: show my last five commits
  git_git_add: stage main.py
  files_create_directory: make a folder called archive in /data
  git_git_show: what is in the commit HEAD~1
  time_convert_time: what is 3pm in London in New York time
  files_directory_tree: show the whole folder structure under /data
  files_write_file: save the text hello to /data/greeting.txt
  memory_search_nodes: search the knowledge graph for anything about Acme
  git_git_reset: unstage everything
  git_git_checkout: switch to the develop branch
